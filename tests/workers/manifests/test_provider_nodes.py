"""Each provider's node: how it is read, and what an unpinned pod asks of it."""

from pathlib import Path

import pytest
import yaml

from tests.support.placement import GPU, PRODUCT, ask, capacity_of, chosen, node, taint
from tests.support.waiting import eventually
from workers.accelerators.conventions import GKE, GKE_SHARING, NVIDIA_SHARING
from workers.manifests.pod import final_pod
from workers.placement.constraints import rules_of
from workers.placement.fit import check_fit, device_for
from workers.placement.inventory import inventory

NODES = yaml.safe_load(Path(__file__).with_name("provider-nodes.yaml").read_text())
KARPENTER = "karpenter.k8s.aws/instance-gpu-name"


def node_of(provider, **more_labels):
    recorded = NODES[provider]
    labels, taints = recorded["labels"] | more_labels, recorded.get("taints", [])
    return node(provider, labels=labels, has=recorded["has"], taints=taints)


@pytest.fixture
def unpinned(inputs):
    """The pod for a request, in a cluster that has had these nodes."""

    def make(autoscaler, accelerator, *nodes, spot=None, shapes=(), **job):
        job["resources"] = {"accelerators": accelerator, "use_spot": spot}
        settings = {"autoscaler": autoscaler, "node_shapes": list(shapes)}
        made = inputs(yaml.safe_dump(job), yaml.safe_dump({"kubernetes": settings}))
        possible = [
            each for shape in made.config.settings.node_shapes for each in shape.manifests()
        ]
        return final_pod(made, device_for(capacity_of(*nodes), ask(accelerator), possible), None)

    return make


def accepts(pod, labels):
    return all(rule.holds(labels) for rule in rules_of(pod["spec"]))


def expressions(pod):
    return {each for rule in rules_of(pod["spec"]) for term in rule.terms for each in term}


@pytest.mark.parametrize("provider", NODES)
def test_a_plain_job_fits(provider):
    model, spot = NODES[provider]["model"], NODES[provider].get("spot", False)
    capacity = capacity_of(node_of(provider))
    assert [stock.model for stock in inventory(capacity)] == [model]
    for name in (model, "GPU"):
        assert chosen(capacity, ask(f"{name}:2", spot=spot)) == [provider]
    assert check_fit(capacity, ask(f"{model}:2", spot=not spot)).fit == "never"


def test_the_real_scheduler_takes_each_pod_from_zero_to_its_providers_node(cluster, unpinned):
    for name, each in NODES.items():
        pod = unpinned(each["autoscaler"], f"{each['model']}:2", spot=each.get("spot", False))
        pod["metadata"] = {"name": name, "labels": {"provider": name}}
        cluster.add_node_manifest(node_of(name))
        cluster.create("/api/v1/namespaces/default/pods", pod)
    eventually(lambda: all("nodeName" in pod["spec"] for pod in cluster.pods("provider")), 30)
    bound = {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in cluster.pods("provider")}
    assert bound == {name: name for name in NODES}


@pytest.mark.parametrize("spot", [None, True, False])
@pytest.mark.parametrize(
    ("wanted", "shapes", "value"),
    [
        ("L4", [], "nvidia-l4"),
        ("A100", [], "nvidia-tesla-a100"),
        ("A100", ["12CPU--170GB--A100-80GB:1"], "nvidia-a100-80gb"),
        ("GPU", ["8CPU--32GB--T4:1"], "nvidia-tesla-t4"),
        ("20GB+", [], "nvidia-l4"),
    ],
)
def test_gke_gets_a_node_selector_and_no_foreign_label(unpinned, wanted, shapes, value, spot):
    pod = unpinned("gke", wanted, spot=spot, shapes=shapes)
    assert pod["spec"]["nodeSelector"][GKE] == value
    assert ("cloud.google.com/gke-spot" in pod["spec"]["nodeSelector"]) == bool(spot)
    for each in expressions(pod):
        assert each.key.startswith("cloud.google.com/gke-")
        assert len(each.values) <= 1
    assert not accepts(pod, pod["spec"]["nodeSelector"] | {GKE_SHARING: "time-sharing"})


@pytest.mark.parametrize("spot", [None, True, False])
def test_karpenter_is_not_led_to_invent_labels(unpinned, spot):
    pod = unpinned("karpenter", "L4", spot=spot)
    excluding = {each.key for each in expressions(pod) if each.operator in ("NotIn", "Exists")}
    assert excluding <= {"karpenter.sh/capacity-type"}
    labels = {KARPENTER: "l4", "karpenter.sh/capacity-type": "spot" if spot else "on-demand"}
    assert accepts(pod, labels)
    assert accepts(pod, labels | {NVIDIA_SHARING: "none"})
    assert not accepts(pod, labels | {NVIDIA_SHARING: "time-slicing"})


def test_labels_that_karpenter_invented_do_not_make_a_card_shared():
    invented = dict.fromkeys((GKE_SHARING, NVIDIA_SHARING, PRODUCT), "5577006791947779410")
    capacity = capacity_of(node_of("eks-auto-mode", **invented))
    assert [stock.model for stock in inventory(capacity)] == ["L40S"]


def test_karpenter_can_add_a_node_like_one_that_nvidia_has_labelled(unpinned):
    new, running = {KARPENTER: "l4"}, {KARPENTER: "l4", PRODUCT: "NVIDIA-L4"}
    pod = unpinned("karpenter", "GPU", node("full", labels=running, has={GPU: "1"}))
    assert accepts(pod, new)
    assert accepts(pod, running)
    assert accepts(pod, {PRODUCT: "NVIDIA-L4"})
    assert not accepts(pod, {KARPENTER: "t4"})
    assert not accepts(pod, new | {PRODUCT: "NVIDIA-L4-SHARED"})


@pytest.mark.parametrize("autoscaler", ["karpenter", "generic"])
def test_the_size_of_a_card_is_asked_for_where_its_name_does_not_tell(unpinned, autoscaler):
    pod, large = unpinned(autoscaler, "A100-80GB"), NODES["eks-karpenter"]["labels"]
    assert accepts(pod, large)
    assert not accepts(pod, large | {"karpenter.k8s.aws/instance-gpu-memory": "40960"})
    assert not accepts(unpinned(autoscaler, "H100-MEGA-80GB"), large | {KARPENTER: "h100"})
    azure = {"karpenter.azure.com/sku-gpu-name": "A100"}
    assert accepts(pod, azure | {"node.kubernetes.io/instance-type": "Standard_NC24ads_A100_v4"})
    assert not accepts(pod, azure | {"node.kubernetes.io/instance-type": "Standard_ND96asr_v4"})


def test_karpenter_may_add_a_larger_size_than_the_one_that_is_there(unpinned):
    pod = unpinned("karpenter", "V100:4", node_of("aks"))
    assert accepts(pod, {"node.kubernetes.io/instance-type": "Standard_NC24s_v3"})


@pytest.mark.parametrize(
    ("wanted", "key", "value"),
    [
        ("L4", "sku", "reserved"),
        (None, "sku", "gpu"),
        ("L4", "trainy.ai/accelerator-profile", "l4-4"),
    ],
)
def test_a_taint_with_another_meaning_is_not_tolerated(wanted, key, value):
    capacity = capacity_of(node("n", "NVIDIA-L4", taints=[taint(key, value)]))
    assert check_fit(capacity, ask(wanted)).fit == "never"


def test_use_spot_false_keeps_a_job_off_spot_nodes_that_have_no_taint(unpinned):
    capacity = capacity_of(node_of("eks-auto-mode"))
    assert check_fit(capacity, ask("L40S")).fit == "now"
    refusal = check_fit(capacity, ask("L40S", spot=False)).message
    assert refusal == "every node with L40S is a spot node, and the job says use_spot: false"
    labels = NODES["eks-auto-mode"]["labels"]
    for autoscaler in (None, "karpenter"):
        assert accepts(unpinned(autoscaler, "L40S"), labels)
        assert not accepts(unpinned(autoscaler, "L40S", spot=False), labels)
