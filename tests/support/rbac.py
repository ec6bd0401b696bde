"""What an administrator sets up: accounts, roles and kubeconfigs."""

import json
import socket
import uuid
from contextlib import contextmanager

from tests.support.kubeconfigs import RBAC, entry

GPU_JOB = {"run": "true", "resources": {"accelerators": "L4:1"}}


def new_namespace(cluster):
    name = f"team-{uuid.uuid4().hex[:8]}"
    cluster.add_namespace(name)
    return name


def token_with(cluster, namespace, permissions):
    """The token of a new service account that has these permissions and no others."""
    metadata = {"name": f"worker-{uuid.uuid4().hex[:8]}"}
    accounts = f"/api/v1/namespaces/{namespace}/serviceaccounts"
    cluster.create(accounts, {"metadata": metadata})
    for kind, base in (("Role", f"{RBAC}/namespaces/{namespace}"), ("ClusterRole", RBAC)):
        rules = [each.rule for each in permissions if each.cluster_wide == (kind == "ClusterRole")]
        cluster.create(f"{base}/{kind.lower()}s", {"metadata": metadata, "rules": rules})
        binding = {
            "metadata": metadata,
            "roleRef": {"kind": kind, **metadata},
            "subjects": [{"kind": "ServiceAccount", "namespace": namespace, **metadata}],
        }
        cluster.create(f"{base}/{kind.lower()}bindings", binding)
    return cluster.create(f"{accounts}/{metadata['name']}/token", {"spec": {}})["status"]["token"]


def way_to(cluster, namespace="default", *, server=None, **user):
    """One context's cluster, user and namespace. The default user is the administrator."""
    place = entry(cluster) | ({"server": server} if server else {})
    return place, user or {"token": cluster.plane.token}, namespace


def write_kubeconfig(path, ways):
    """The first is the current context."""
    document = {"current-context": next(iter(ways)), "clusters": [], "users": [], "contexts": []}
    for name, (cluster, user, namespace) in ways.items():
        document["clusters"].append({"name": name, "cluster": cluster})
        document["users"].append({"name": name, "user": user})
        context = {"cluster": name, "user": name, "namespace": namespace}
        document["contexts"].append({"name": name, "context": context})
    path.write_text(json.dumps(document))
    return path


def allowing(*names, **more):
    return {"kubernetes": {"allowed_contexts": list(names), **more}}


@contextmanager
def silent_server():
    """Yields the socket and the URL of a server that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield listener, f"https://127.0.0.1:{listener.getsockname()[1]}"


def run_on(installation, context, **fields):
    resources = GPU_JOB["resources"] | {"infra": f"k8s/{context}"}
    return installation.client.submit(GPU_JOB | {"resources": resources} | fields)


def only_message(result, code):
    """What a command that refused to start said, apart from its log."""
    assert result.returncode == code, result.stderr
    [message] = [line for line in result.stderr.splitlines() if not line.startswith("{")]
    return message
