"""The account of `broker kubeconfig`, for workers that tests start.

So a call that workers/cluster/permissions.py lacks is refused, and fails its test.
"""

import hashlib
from functools import cache

from broker.errors import InvalidInput
from workers.admin.accounts import manifests
from workers.admin.accounts.kubeconfig import KubeconfigEntry, kubeconfig_of
from workers.admin.accounts.provisioning import account_in
from workers.config.settings import Settings
from workers.kube.auth.contexts import load_contexts
from workers.sandbox.folders import write_private

_DECIDING = ("namespace", "ports", "remote_identity", "context_configs")


def workers_kubeconfig(cluster, settings):
    """It has the command's manifests, but a token that outlives `cluster.reset()`."""
    section = (settings or {}).get("kubernetes", {})
    deciding = {"kubernetes": {key: section[key] for key in _DECIDING if key in section}}
    context = load_contexts({"KUBECONFIG": str(cluster.kubeconfig)}).by_name[cluster.name]
    try:
        account = account_in(context, Settings.model_validate(deciding), "any", None, "cluster")
    except (InvalidInput, ValueError):
        return cluster.kubeconfig  # The worker is about to refuse these settings.
    return _issued(cluster, context, account.namespace, tuple(account.permissions))


def collection_of(manifest):
    """The URL path to which one of an account's manifests is posted."""
    version, namespace = manifest["apiVersion"], manifest["metadata"].get("namespace")
    root = "/api/v1" if version == "v1" else f"/apis/{version}"
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"{root}{scope}/{manifest['kind'].lower()}s"


@cache
def _issued(cluster, context, namespace, permissions):
    name = f"worker-{hashlib.sha256(repr((namespace, permissions)).encode()).hexdigest()[:8]}"
    account = manifests.Account(name, namespace, "cluster", permissions)
    for each in manifests.wanted(account):
        if each["kind"] not in ("Namespace", "Secret"):
            cluster.create(collection_of(each), each)
    path = f"{collection_of(manifests.service_account(account))}/{name}/token"
    token = cluster.create(path, {"spec": {"expirationSeconds": 86400}})["status"]["token"]
    text = kubeconfig_of([KubeconfigEntry(context, "default", token)])
    return write_private(cluster.plane.folder / name, text)
