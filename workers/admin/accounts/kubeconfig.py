"""A kubeconfig that stands alone: it names no file and no plugin, so it works in a container."""

from base64 import b64encode
from collections.abc import Sequence
from typing import NamedTuple

import yaml

from broker.types import Json
from workers.kube.auth.contexts import KubeContext
from workers.kube.auth.credentials import authority_of


class KubeconfigEntry(NamedTuple):
    """One context to write. Of `context`, the administrator's, only name and cluster are kept."""

    context: KubeContext
    namespace: str
    token: str


def kubeconfig_of(entries: Sequence[KubeconfigEntry]) -> str:
    """The first is the current context."""
    document: Json = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": entries[0].context.name,
        "contexts": [],
        "clusters": [],
        "users": [],
    }
    for context, namespace, token in entries:
        # Not the administrator's names: in a merged KUBECONFIG, their user would stand in for ours.
        own = f"kube-broker:{context.name}"
        joined = {"cluster": own, "user": own, "namespace": namespace}
        document["contexts"].append({"name": context.name, "context": joined})
        document["clusters"].append({"name": own, "cluster": _cluster(context)})
        document["users"].append({"name": own, "user": {"token": token}})
    return yaml.safe_dump(document, sort_keys=False)


def _cluster(context: KubeContext) -> Json:
    settings = {
        "server": context.server,
        "certificate-authority-data": b64encode(authority_of(context.cluster)).decode(),
        "tls-server-name": context.cluster.tls_server_name,
        "insecure-skip-tls-verify": context.cluster.insecure_skip_tls_verify,
        "proxy-url": context.cluster.proxy_url,
    }
    return {name: value for name, value in settings.items() if value}
