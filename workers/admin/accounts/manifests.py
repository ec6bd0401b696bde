"""The objects that make up a worker's account."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from broker.types import Json
from workers.cluster.permissions import Permission
from workers.manifests.naming import token_name

Scope = Literal["cluster", "namespace", "super-user", "existing"]
"""Where an account has rights. An `existing` account keeps the rights that it has."""

_RBAC = "rbac.authorization.k8s.io"


@dataclass(frozen=True)
class Account:
    """A worker's service account, and the rights that it is to have."""

    name: str
    namespace: str
    scope: Scope
    permissions: Sequence[Permission]


def wanted(account: Account) -> list[Json]:
    """In the order in which they can be created."""
    if account.scope == "existing":
        return [token_secret(account)]
    # No label: it may come to hold more than ours, and must outlive a deletion by label.
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": account.namespace}}
    roles = [each for scopes, each in _rbac(account) if account.scope in scopes]
    return [namespace, service_account(account), *roles, token_secret(account)]


def unwanted(account: Account) -> list[Json]:
    """What an earlier run with another scope would have left."""
    if account.scope == "existing":
        return []
    return [each for scopes, each in reversed(_rbac(account)) if account.scope not in scopes]


def service_account(account: Account) -> Json:
    return _object(account, "v1", "ServiceAccount", account.name)


def token_secret(account: Account) -> Json:
    secret = _object(account, "v1", "Secret", token_name(account.name))
    secret["metadata"]["annotations"] = {"kubernetes.io/service-account.name": account.name}
    return secret | {"type": "kubernetes.io/service-account-token"}


def _rbac(account: Account) -> list[tuple[tuple[Scope, ...], Json]]:
    # No account or namespace has a colon in its name, so no two accounts share a role.
    name = f"kube-broker:{account.namespace}:{account.name}"

    def role(kind: str) -> Json:
        wide = kind == "ClusterRole"
        rules = [each.rule for each in account.permissions if each.cluster_wide == wide]
        return _object(account, f"{_RBAC}/v1", kind, name) | {"rules": rules}

    def binding(kind: str, own_name: str, role_name: str) -> Json:
        subject = {"kind": "ServiceAccount", "name": account.name, "namespace": account.namespace}
        return _object(account, f"{_RBAC}/v1", f"{kind}Binding", own_name) | {
            "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": role_name},
            "subjects": [subject],
        }

    return [
        (("cluster", "namespace"), role("Role")),
        (("cluster", "namespace"), binding("Role", name, name)),
        (("cluster",), role("ClusterRole")),
        (("cluster",), binding("ClusterRole", name, name)),
        (("super-user",), binding("ClusterRole", f"{name}:super-user", "cluster-admin")),
    ]


def _object(account: Account, version: str, kind: str, name: str) -> Json:
    scope = {} if kind.startswith("Cluster") else {"namespace": account.namespace}
    # With the namespace, since accounts of one name have their cluster roles side by side.
    labels = {"broker/account": account.name, "broker/namespace": account.namespace}
    metadata = {"name": name, **scope, "labels": labels}
    return {"apiVersion": version, "kind": kind, "metadata": metadata}
