"""All that a worker does to a cluster, as RBAC spells it."""

from typing import NamedTuple

from workers.pods.order import Site


class Permission(NamedTuple):
    """`without` is what is lost if it is withheld; empty if the worker cannot do without it."""

    resource: str
    verbs: tuple[str, ...]
    group: str = ""
    cluster_wide: bool = False
    without: str = ""


_ALWAYS = (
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
)
_OWN_ACCOUNT = Permission("serviceaccounts", ("create", "get"))
_MANAGE = ("create", "get", "update", "delete")
_WATCH = ("list", "watch")
_FOR_PORTS = {
    "podip": (),
    "loadbalancer": (Permission("services", (*_MANAGE, *_WATCH)),),
    "ingress": (
        Permission("services", _MANAGE),
        Permission("ingresses", (*_MANAGE, *_WATCH), "networking.k8s.io"),
    ),
}


def permissions_for(site: Site) -> list[Permission]:
    makes_account = site.settings.identity(site.context) == "SERVICE_ACCOUNT"
    return [*_ALWAYS, *([_OWN_ACCOUNT] if makes_account else []), *_FOR_PORTS[site.settings.ports]]
