"""Contexts whose nodes come on demand. The test plays the autoscaler."""

import yaml

from tests.support.checkout import ROOT
from tests.support.jobs import job, no_pod_is_left, pod_of, pods_of
from tests.support.placement import GPU, PRODUCT, node
from tests.support.waiting import eventually
from workers.config.settings import Settings

GKE = "cloud.google.com/gke-accelerator"
# For each request, a node that will do and one that only looks as if it would.
ARRIVALS = {
    "L4": ({PRODUCT: "NVIDIA-L4"}, {PRODUCT: "NVIDIA-L40"}),
    "T4": ({GKE: "nvidia-tesla-t4"}, {GKE: "nvidia-tesla-t4", PRODUCT: "Tesla-T4-SHARED"}),
    "A10G": ({"karpenter.k8s.aws/instance-gpu-name": "a10g"}, {PRODUCT: "NVIDIA-A10"}),
    "H100": ({"gpu.nvidia.com/class": "H100_NVLINK_80GB"}, {"nebius.com/gpu-name": "H200"}),
    "B200": ({"nebius.com/gpu-name": "B200"}, {PRODUCT: "NVIDIA-GB200"}),
    "A100-80GB": ({"skypilot.co/accelerator": "a100-80gb"}, {GKE: "nvidia-tesla-a100"}),
}


def refused(cluster, submitted):
    return any(
        condition.get("reason") == "Unschedulable"
        for pod in pods_of(cluster, submitted)
        for condition in pod["status"].get("conditions", ())
    )


def test_unpinned_pods_wait_for_a_node_of_their_model(installation, cluster):
    for model, (_, labels) in ARRIVALS.items():
        cluster.add_node_manifest(node(f"not-{model.lower()}", labels=labels, has={GPU: "4"}))
    settings = {"autoscaler": "generic", "max_pending": len(ARRIVALS)}
    installation.start_worker(cluster, settings={"kubernetes": settings})
    client = installation.client
    assert client.fit(job(gpus="L4"))[0].reason == "Provisioning"
    sent = client.submit_many(job(gpus=model) for model in ARRIVALS)
    eventually(lambda: all(refused(cluster, each) for each in sent), 15)
    extra = client.submit(job(gpus="V100"))
    installation.until(extra, state="queued", reason="TooManyPending")
    assert len(cluster.pods("broker/job")) == len(ARRIVALS)

    for model, (labels, _) in ARRIVALS.items():
        cluster.add_node_manifest(node(model.lower(), labels=labels, has={GPU: "1"}))
    assert [pod_of(cluster, each)["spec"]["nodeName"] for each in sent] == [
        model.lower() for model in ARRIVALS
    ]
    eventually(lambda: refused(cluster, extra))


def test_shapes_bound_the_wait_and_a_timeout_frees_the_job(installation, cluster, second_cluster):
    second_cluster.add_node("west-1", gpus=1)
    east = {"autoscaler": "karpenter", "provision_timeout": 2, "node_shapes": ["8CPU--32GB--L4:1"]}
    settings = {"kubernetes": {"context_configs": {"east": east}}}
    installation.start_worker(cluster, second_cluster, settings=settings)
    client = installation.client
    specs = [job(gpus="L4"), job(gpus="L4:2"), job(gpus="H100"), job(gpus="L4", cpus=9)]
    fits = [each.fit for each in client.fit_many(specs) if each.context == "east"]
    assert fits == ["later", "never", "never", "never"]

    first = installation.until(client.submit(job(gpus="L4")), state="running")
    assert (first.context, first.attempt) == ("west", 1)
    second, hopeless = client.submit_many([job("true", "L4"), job(gpus="H100")])
    installation.until(second, state="starting", context="east")
    client.cancel(first.id)
    ended = client.wait(second.id, 30)
    assert (ended.state, ended.context) == ("succeeded", "west")
    assert client.status(second.id).attempts[0].reason == "ProvisionTimeout"
    assert client.wait(hopeless.id, 30).reason == "NeverFits"
    no_pod_is_left(cluster)


def test_the_manuals_shapes_are_valid():
    page = (ROOT / "docs/operate/scheduling.md").read_text().partition("## Autoscalers")[2]
    example = yaml.safe_load(page.partition("```yaml")[2].partition("```")[0])
    shapes = Settings.model_validate(example).kubernetes.node_shapes
    sizes = [each["status"]["allocatable"] for shape in shapes for each in shape.manifests()]
    assert [size[GPU] for size in sizes] == ["1", "8"]


def test_a_simulated_gang_runs_only_once_every_rank_has_a_node(installation, cluster):
    cluster.add_node("first", gpus=1)
    settings = {"kubernetes": {"autoscaler": "generic"}}
    installation.start_worker(cluster, settings=settings)
    gang = job(gpus="L4:1", num_nodes=2, envs={"BROKER_SANDBOX_SECONDS": 0})
    sent = installation.client.submit(gang)
    [placed] = eventually(lambda: [p for p in pods_of(cluster, sent) if p["status"].get("podIP")])
    assert placed["status"]["phase"] == "Pending"

    cluster.add_node("second", gpus=1)
    ended = installation.client.wait(sent.id, 30)
    assert (ended.state, ended.attempt) == ("succeeded", 1)
