"""What an administrator demands of the pods in a namespace."""

import uuid

from tests.support.waiting import eventually
from workers.sandbox.rest import RestError

NAMESPACES = "/api/v1/namespaces"
LEVEL = "pod-security.kubernetes.io/enforce"


def add_limit_range(cluster, namespace, name, *limits):
    body = {"metadata": {"name": name}, "spec": {"limits": list(limits)}}
    return cluster.create(f"{NAMESPACES}/{namespace}/limitranges", body)


def add_quota(cluster, namespace, name, hard, **spec):
    """With the status that a controller manager would give it."""
    quotas = f"{NAMESPACES}/{namespace}/resourcequotas"
    cluster.create(quotas, {"metadata": {"name": name}, "spec": {"hard": hard, **spec}})
    status = {"hard": hard, "used": dict.fromkeys(hard, "0")}
    cluster.patch(f"{quotas}/{name}/status", {"status": status})


def enforce(cluster, namespace, level):
    """Returns once admission has heard of it."""
    cluster.patch(f"{NAMESPACES}/{namespace}", {"metadata": {"labels": {LEVEL: level}}})
    container = {"name": "main", "image": "none"}
    pod = {"spec": {"hostIPC": True, "containers": [container]}}
    pod["metadata"] = {"name": f"test-{uuid.uuid4().hex[:8]}"}

    def heard():
        refusal = str(dry_run(cluster, namespace, pod))
        return "PodSecurity" not in refusal if level == "privileged" else f"{level}:" in refusal

    eventually(heard)


def dry_run(cluster, namespace, pod):
    """The pod as it was admitted, or the refusal's text."""
    try:
        return cluster.create(f"{NAMESPACES}/{namespace}/pods?dryRun=All", pod)
    except RestError as error:
        return str(error)
