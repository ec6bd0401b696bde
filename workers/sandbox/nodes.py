"""Node objects that advertise hardware this machine does not have."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from broker.types import Json
from workers.sandbox.ports import LOOPBACK
from workers.sandbox.rest import Rest

# The node agent runs the pods of the nodes that carry this annotation.
AGENT_ANNOTATION = "broker/sandbox"
# The one type of address at which the API server looks for a node's kubelet.
AGENT_ADDRESS = {"type": "Sandbox", "address": LOOPBACK}
_READY = {"type": "Ready", "status": "True", "reason": "KubeletReady"}
_NOT_READY = {"type": "Ready", "status": "False", "reason": "KubeletNotReady"}


def node_manifest(
    name: str,
    gpu: str | None = None,
    gpus: int = 0,
    cpus: float | str = 16,
    memory: str = "64Gi",
    *,
    labels: Mapping[str, str] | None = None,
    taints: Sequence[Mapping[str, str]] | None = None,
    agent: bool = True,
) -> Json:
    """A ready node. `gpu` is the product as NVIDIA's feature discovery labels it: `NVIDIA-L4`."""
    resources = {"cpu": str(cpus), "memory": memory, "ephemeral-storage": "1Ti", "pods": "110"}
    own_labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
    if gpus:
        resources["nvidia.com/gpu"] = str(gpus)
        if gpu:
            own_labels |= {"nvidia.com/gpu.product": gpu, "nvidia.com/gpu.count": str(gpus)}
    node = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {**own_labels, **(labels or {})},
            "annotations": {},
        },
        "spec": {"taints": list(taints or ())},
        "status": {
            "capacity": resources,
            "allocatable": dict(resources),
            "conditions": [dict(_READY)],
            "addresses": [{"type": "InternalIP", "address": LOOPBACK}],
        },
    }
    return with_agent(node) if agent else node


def with_agent(node: Mapping[str, Any]) -> Json:
    """The same node, served by the agent."""
    metadata, status = dict(node["metadata"]), dict(node.get("status", {}))
    metadata["annotations"] = {**metadata.get("annotations", {}), AGENT_ANNOTATION: "true"}
    others = [each for each in status.get("addresses", ()) if each["type"] != AGENT_ADDRESS["type"]]
    status["addresses"] = [*others, dict(AGENT_ADDRESS)]
    status.pop("daemonEndpoints", None)  # its port would count for more than the agent's
    return {**node, "metadata": metadata, "status": status}


@contextmanager
def rebooting(rest: Rest, name: str) -> Iterator[None]:
    """The node's containers end at once. Its agent says so after the block, when it is ready."""
    path, boot = f"/api/v1/nodes/{name}/status", {"bootID": str(uuid.uuid4())}
    rest.patch(path, {"status": {"conditions": [_NOT_READY], "nodeInfo": boot}})
    try:
        yield
    finally:
        rest.patch(path, {"status": {"conditions": [_READY]}})
