"""ResourceSlices and ResourceClaims, in the shapes of NVIDIA's driver."""

from contextlib import contextmanager

from tests.support.requirements import require_programs
from workers.sandbox import programs
from workers.sandbox.processes import Process

API = "/apis/resource.k8s.io/v1"
CLAIMS = f"{API}/namespaces/default/resourceclaims"
SLICES = f"{API}/resourceslices"
DRIVER = "gpu.nvidia.com"
H100 = "NVIDIA H100 80GB HBM3"


def device(name, product=H100, type="gpu", profile=None, **fields):
    attributes = {"type": type, "productName": product, "profile": profile}
    return {
        "name": name,
        "attributes": {key: {"string": value} for key, value in attributes.items() if value},
        **fields,
    }


def resource_slice(node, devices, name=None, generation=1, of=1):
    """`devices` may be a number of H100s."""
    if isinstance(devices, int):
        devices = [device(f"gpu-{index}") for index in range(devices)]
    pool = {"name": node, "generation": generation, "resourceSliceCount": of}
    spec = {"driver": DRIVER, "nodeName": node, "pool": pool, "devices": devices}
    return {"metadata": {"name": name or node}, "spec": spec}


def claim(name, node, *devices, **result):
    """One that is allocated already."""
    request = {"name": "gpu", "exactly": {"deviceClassName": DRIVER, "count": len(devices)}}
    results = [
        {"request": "gpu", "driver": DRIVER, "pool": node, "device": each, **result}
        for each in devices
    ]
    return {
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"devices": {"requests": [request]}},
        "status": {"allocation": {"devices": {"results": results}}},
    }


def add_claim(cluster, manifest):
    cluster.create(CLAIMS, manifest)
    cluster.patch(f"{CLAIMS}/{manifest['metadata']['name']}/status", {"status": manifest["status"]})


def claims_in(cluster):
    return [each["metadata"]["name"] for each in cluster.get(CLAIMS)["items"]]


@contextmanager
def device_classes(cluster):
    """The driver's two classes. Afterwards the cluster has nothing of DRA's."""
    for name, type in ((DRIVER, "gpu"), ("mig.nvidia.com", "mig")):
        test = f"device.driver == '{DRIVER}' && device.attributes['{DRIVER}'].type == '{type}'"
        spec = {"selectors": [{"cel": {"expression": test}}]}
        cluster.create(f"{API}/deviceclasses", {"metadata": {"name": name}, "spec": spec})
    try:
        yield
    finally:
        cluster.remove_pods()
        for name in claims_in(cluster):
            cluster.patch(f"{CLAIMS}/{name}", {"metadata": {"finalizers": None}})
        for path in (CLAIMS, SLICES, f"{API}/deviceclasses"):
            cluster.delete(path)


@contextmanager
def claim_controller(cluster):
    """It takes the devices back from the claims of pods that have ended."""
    require_programs("kube-controller-manager")
    folder = cluster.plane.folder
    command = [
        programs.find("kube-controller-manager"),
        f"--kubeconfig={cluster.kubeconfig}",
        "--controllers=resourceclaim-controller",
        "--leader-elect=false",
        "--secure-port=0",
    ]
    process = Process(command, cwd=folder, log=folder / "controller.log")
    try:
        yield
    finally:
        process.kill()
