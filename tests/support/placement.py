"""Small manifests, and shorthand for asking about them."""

from broker.model.accelerator import parse_accelerator
from workers.placement.capacity import Capacity
from workers.placement.requirements import requirements_of

GPU = "nvidia.com/gpu"
PRODUCT = "nvidia.com/gpu.product"


def node(name, gpu=None, gpus=4, *, cpus=16, memory="64G", labels=None, has=None, **spec):
    size = {"cpu": str(cpus), "memory": memory, "pods": "110"}
    size |= ({GPU: str(gpus)} if gpu else {}) | (has or {})
    return {
        "metadata": {"name": name, "labels": ({PRODUCT: gpu} if gpu else {}) | (labels or {})},
        "spec": spec,
        "status": {
            "capacity": size,
            "allocatable": dict(size),
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def container(cpus=1, memory="1G", gpus=0, **fields):
    resources = {"requests": {"cpu": str(cpus), "memory": memory}}
    if gpus:
        resources["limits"] = {GPU: str(gpus)}
    return {"name": "main", "image": "busybox", "resources": resources, **fields}


def pod(name, on, gpus=0, *, cpus=1, memory="1G", phase="Running", **spec):
    return {
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"nodeName": on, "containers": [container(cpus, memory, gpus)], **spec},
        "status": {"phase": phase},
    }


def taint(key, value="", effect="NoSchedule"):
    return {"key": key, "value": value, "effect": effect}


def affinity(*terms):
    required = {"nodeSelectorTerms": list(terms)}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}


def pin(name):
    return affinity({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]})


def ask(accelerator=None, *, cpus=1, memory="1G", spot=None, **spec):
    wanted = parse_accelerator(accelerator) if accelerator else None
    return requirements_of({"containers": [container(cpus, memory)], **spec}, wanted, spot=spot)


def capacity_of(*manifests):
    capacity = Capacity()
    for manifest in manifests:
        (capacity.put_pod if "containers" in manifest["spec"] else capacity.put_node)(manifest)
    return capacity


def chosen(capacity, demand, count=1):
    return [slot.node for slot in capacity.place(demand, count) or ()]
