"""The RBAC permissions that a worker needs.

`broker kubeconfig` grants these, and `broker check` asks for them. The Helm chart reads a copy,
which `make permissions` writes.
"""

from typing import NamedTuple

from broker.types import Json
from workers.config.context import ContextConfig


class Permission(NamedTuple):
    """One RBAC rule. `without` says what is lost without it, and is empty if it is required."""

    resource: str
    verbs: tuple[str, ...]
    group: str = ""
    cluster_wide: bool = False
    without: str = ""

    @property
    def rule(self) -> Json:
        return {"apiGroups": [self.group], "resources": [self.resource], "verbs": list(self.verbs)}


ALWAYS = (
    Permission("pods", ("create", "get", "list", "watch", "patch", "delete")),
    Permission("secrets", ("create", "get", "update", "delete")),
    Permission("pods/log", ("get",), without="jobs have no logs"),
    # A WebSocket is a GET, for which Kubernetes 1.35 and later ask `create` as well.
    Permission(
        "pods/exec",
        ("get", "create"),
        without="exec, cp and ssh do not work, nor do jobs that upload files",
    ),
    Permission("pods/portforward", ("get", "create"), without="port-forward does not work"),
    Permission(
        "events", ("list", "watch"), without="jobs do not tell of image pulls and failed mounts"
    ),
    Permission(
        "limitranges",
        ("list", "watch"),
        without="the worker knows only those of their rules that a test pod shows",
    ),
    Permission(
        "resourcequotas",
        ("list", "watch"),
        without="a job that is larger than a whole quota waits, and is not rejected",
    ),
    Permission(
        "nodes",
        ("list", "watch"),
        cluster_wide=True,
        without="capacity is unknown, and kube-scheduler alone picks nodes",
    ),
    Permission(
        "pods",
        ("list", "watch"),
        cluster_wide=True,
        without="free capacity is unknown, and kube-scheduler alone picks nodes",
    ),
    Permission(
        "runtimeclasses",
        ("get",),
        "node.k8s.io",
        cluster_wide=True,
        without="pods do not get the nvidia runtime class",
    ),
    Permission(
        "resourceslices",
        ("list", "watch"),
        "resource.k8s.io",
        cluster_wide=True,
        without="GPUs that only Dynamic Resource Allocation offers are not seen",
    ),
    Permission(
        "resourceclaims",
        ("list", "watch"),
        "resource.k8s.io",
        cluster_wide=True,
        without="what is free of such GPUs is unknown, and kube-scheduler alone picks nodes",
    ),
    Permission(
        "resourceclaims",
        ("create", "patch", "delete"),
        "resource.k8s.io",
        without="jobs cannot use such GPUs",
    ),
)
FOR_JOBS_ACCOUNT = (Permission("serviceaccounts", ("create", "get")),)
_MANAGE = ("create", "get", "update", "delete")
_WATCH = ("list", "watch")
FOR_PORTS = {
    "podip": (),
    "loadbalancer": (Permission("services", (*_MANAGE, *_WATCH)),),
    "ingress": (
        Permission("services", _MANAGE),
        Permission("ingresses", (*_MANAGE, *_WATCH), "networking.k8s.io"),
    ),
}


def permissions_for(config: ContextConfig) -> list[Permission]:
    makes_account = config.settings.identity(config.context) == "SERVICE_ACCOUNT"
    return [
        *ALWAYS,
        *(FOR_JOBS_ACCOUNT if makes_account else ()),
        *FOR_PORTS[config.settings.ports],
    ]
