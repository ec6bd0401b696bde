"""The pods that a worker makes, as the real scheduler and admission treat them."""

import pytest

from tests.support.jobs import job, path_of, pod_of, pods_of
from tests.support.placement import GPU, PRODUCT, node, taint
from tests.support.waiting import eventually

RUNTIMES = "/apis/node.k8s.io/v1/runtimeclasses"
TPU = {"cloud.google.com/gke-tpu-accelerator": "tpu-v6e-slice"}
TOPOLOGY = "cloud.google.com/gke-tpu-topology"
SPOT = "cloud.google.com/gke-spot"
MIG = "nvidia.com/mig-1g.5gb"
HARDWARE = {
    "amd": ("amd.com/gpu", 8, {"amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM"}),
    "tpu-4": ("google.com/tpu", 4, TPU | {TOPOLOGY: "2x2"}),
    "tpu-8": ("google.com/tpu", 8, TPU | {TOPOLOGY: "2x4"}),
    "neuron": (
        "aws.amazon.com/neuron",
        4,
        {"karpenter.k8s.aws/instance-accelerator-name": "trainium2"},
    ),
    "mig": (MIG, 7, {f"{MIG}.product": "A100-SXM4-40GB-MIG-1g.5gb"}),
    "l4": (GPU, 8, {PRODUCT: "NVIDIA-L4"}),
    "v100": (GPU, 8, {"skypilot.co/accelerator": "v100"}),
    "odd": (GPU, 1, {PRODUCT: "NVIDIA-GeForce-RTX-4070"}),
}


@pytest.fixture
def nvidia_runtime(cluster):
    cluster.create(RUNTIMES, {"metadata": {"name": "nvidia"}, "handler": "nvidia"})
    yield
    cluster.delete(f"{RUNTIMES}/nvidia")


@pytest.mark.usefixtures("nvidia_runtime")
def test_every_kind_of_accelerator_is_bound(installation, cluster):
    for name, (resource, count, labels) in HARDWARE.items():
        has, taints = {resource: str(count)}, [taint(resource, "present")]
        cluster.add_node_manifest(
            node(name, cpus=64, memory="256Gi", labels=labels, has=has, taints=taints)
        )
    cluster.add_node(
        "spot", gpus=16, labels={SPOT: "true"}, taints=[taint(SPOT, "true")], agent=False
    )
    installation.start_worker(cluster)
    absent, l4, v100 = ({"accelerators": each} for each in ("H100:1", "L4:1", "V100:1"))
    cases = [
        ({"accelerators": "mi300x:2"}, "amd", "amd.com/gpu", 2),
        ({"accelerators": "tpu-v6e-8"}, "tpu-8", "google.com/tpu", 8),
        ({"accelerators": "tpu-v6e-4"}, "tpu-4", "google.com/tpu", 4),
        ({"accelerators": "Trainium2:2"}, "neuron", "aws.amazon.com/neuron", 2),
        ({"accelerators": "A100-MIG-1g.5gb"}, "mig", MIG, 1),
        ({"accelerators": "RTX-4070"}, "odd", GPU, 1),
        (l4 | {"use_spot": True}, "spot", GPU, 1),
        ({"instance_type": "4CPU--16GB--V100:2"}, "v100", GPU, 2),
        ({"any_of": [absent, l4]}, "l4", GPU, 1),
        ({"ordered": [absent, v100, l4]}, "v100", GPU, 1),
        ({"ordered": [l4, v100]}, "l4", GPU, 1),
    ]
    sent = installation.client.submit_many({"run": "true", "resources": case[0]} for case in cases)
    for each, (asked, name, resource, count) in zip(sent, cases, strict=True):
        spec = pod_of(cluster, each)["spec"]
        limit = spec["containers"][0]["resources"]["limits"][resource]
        assert (spec["nodeName"], limit) == (name, str(count)), asked
        assert (spec.get("runtimeClassName") == "nvidia") == resource.startswith("nvidia"), asked
    assert pod_of(cluster, sent[1])["spec"]["nodeSelector"] == TPU | {TOPOLOGY: "2x4"}


def test_pods_that_admission_delays_gates_or_redirects(installation, cluster, admission):
    cluster.add_node("best-fit", gpus=1)
    cluster.add_node("allowed", gpus=4, labels={"pool": "allowed"})
    conflicts = [{"code": 409, "reason": "Conflict", "message": "the object was modified"}] * 2
    admission["conflict"] = lambda: conflicts.pop() if conflicts else []
    admission["gated"] = lambda: [
        {
            "op": "add",
            "path": "/spec/schedulingGates",
            "value": [{"name": "kueue.x-k8s.io/admission"}],
        }
    ]
    admission["redirected"] = lambda: [
        {"op": "add", "path": "/spec/nodeSelector/pool", "value": "allowed"}
    ]
    installation.start_worker(cluster, settings={"kubernetes": {"provision_timeout": 2}})
    client = installation.client
    gated = client.submit(job("true", name="gated"))
    installation.until(gated, state="starting", reason="SchedulingGated")
    conflict = client.submit(job("true", name="conflict"))
    redirected = client.submit(job("true", "L4:1", name="redirected"))

    ended = client.wait(conflict.id, 30)
    assert (ended.state, ended.attempt, conflicts) == ("succeeded", 1, [])
    assert client.wait(redirected.id, 40).state == "succeeded"
    first = client.status(redirected.id).attempts[0]
    assert (first.nodes, first.reason) == (["best-fit"], "Unschedulable")

    # By now the gate has outlasted provision_timeout.
    [held] = eventually(lambda: pods_of(cluster, gated))
    cluster.patch(path_of(held), {"spec": {"schedulingGates": None}})
    ended = client.wait(gated.id, 30)
    assert (ended.state, ended.attempt) == ("succeeded", 1)
