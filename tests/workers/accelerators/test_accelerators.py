import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from broker.model.gpu_names import canonical
from tests.support.checkout import ROOT
from tests.support.placement import GPU, PRODUCT, ask, capacity_of, chosen, node, pod, taint
from workers.accelerators.offers import Device
from workers.placement.fit import check_fit, device_for
from workers.placement.inventory import inventory
from workers.placement.requirements import tolerations_for

GKE = "cloud.google.com/gke-accelerator"
TPU = "cloud.google.com/gke-tpu-accelerator"
TOPOLOGY = "cloud.google.com/gke-tpu-topology"
KARPENTER = "karpenter.k8s.aws/instance-gpu-name"
SKYPILOT = "skypilot.co/accelerator"

MANUAL = (ROOT / "docs/reference/accelerators.md").read_text()
DOCUMENTED = re.findall(r"^\| [^|]+ \| `(\S+)=(\S+)` \| `(\S+)` \| `(\S+)` \|$", MANUAL, re.M)
MORE = [
    (GKE, "nvidia-tesla-a100", GPU, "A100"),
    (GKE, "nvidia-a100-80gb", GPU, "A100-80GB"),
    (GKE, "nvidia-l4", GPU, "L4"),
    (GKE, "nvidia-h100-80gb", GPU, "H100"),
    (GKE, "nvidia-h100-mega-80gb", GPU, "H100-MEGA-80GB"),
    (GKE, "nvidia-h200-141gb", GPU, "H200"),
    (GKE, "nvidia-b200", GPU, "B200"),
    (TPU, "tpu-v5-lite-podslice", "google.com/tpu", "tpu-v5-lite-podslice"),
    (PRODUCT, "Tesla-T4", GPU, "T4"),
    (PRODUCT, "NVIDIA-A100-SXM4-40GB", GPU, "A100"),
    (PRODUCT, "NVIDIA-H100-80GB-HBM3", GPU, "H100"),
    (PRODUCT, "NVIDIA-H100-NVL", GPU, "H100"),
    (PRODUCT, "NVIDIA-GH200-480GB", GPU, "GH200"),
    (PRODUCT, "NVIDIA-RTX-A6000", GPU, "A6000"),
    (PRODUCT, "NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition", GPU, "RTX-PRO-6000"),
    (PRODUCT, "Tesla-V100-SXM2-16GB", GPU, "V100"),
    (PRODUCT, "Tesla-V100-SXM2-32GB", GPU, "V100-32GB"),
    (PRODUCT, "NVIDIA-RTX-PRO-6000-Blackwell-Max-Q-Workstation-Edition", GPU, "RTX-PRO-6000"),
    (PRODUCT, "NVIDIA-B300-SXM6-AC", GPU, "B300"),
    (PRODUCT, "NVIDIA-A10-24Q", GPU, "A10"),
    (PRODUCT, "NVIDIA-A10-4Q", GPU, "A10-4Q"),
    (KARPENTER, "rtx-pro-server-6000", GPU, "RTX-PRO-6000"),
    (PRODUCT, "G2", GPU, "G2"),
    (PRODUCT, "Tesla-T4", "nvidia.com/gpu.shared", "T4-SHARED"),
    ("gpu.nvidia.com/class", "A100_NVLINK_80GB", GPU, "A100-80GB"),
    ("gpu.nvidia.com/class", "A100_PCIE_40GB", GPU, "A100"),
    (SKYPILOT, "mi300x", "amd.com/gpu", "MI300X"),
]


def labelled(labels, resource=GPU, count=4, name="n"):
    return node(name, labels=labels, has={resource: str(count)})


def models(*nodes):
    return [stock.model for stock in inventory(capacity_of(*nodes))]


def test_the_manual_has_its_table():
    assert len(DOCUMENTED) == 16


@pytest.mark.parametrize(("key", "value", "resource", "model"), DOCUMENTED + MORE)
def test_a_card_is_usable_under_the_name_shown(key, value, resource, model):
    manifest = labelled({key: value}, resource)
    assert models(manifest) == [model]
    for spelling in (model, model.lower(), model.upper()):
        (slot,) = capacity_of(manifest).place(ask(f"{spelling}:4"))
        assert (slot.device.resource, slot.device.model) == (resource, model)
        assert slot.device.selector == {key: value}


@pytest.mark.parametrize(
    ("product", "model"),
    [
        ("NVIDIA H100 80GB HBM3", "H100"),
        ("NVIDIA A100-SXM4-80GB", "A100-80GB"),
        ("NVIDIA A100 80GB PCIe", "A100-80GB"),
        ("NVIDIA B300 SXM6 AC", "B300"),
        ("NVIDIA GH200 144G HBM3e", "GH200"),
        ("NVIDIA RTX 6000 Ada Generation", "RTX-6000-ADA"),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "RTX-PRO-6000"),
        ("NVIDIA H100 80GB HBM3 MIG 1g.10gb", "H100-MIG-1g.10gb"),
        ("Tesla T4", "T4"),
        ("AMD Instinct MI300X VF", "MI300X"),
    ],
)
def test_a_drivers_name_with_spaces(product, model):
    assert canonical(product) == model


MAKERS = ["NVIDIA", "Tesla", "RTX", "PRO"]
MODELS = ["rtx4070", "A100", "A6000", "H100", "6000", "G2"]
SIZES = ["MEGA", "80GB", "40g", "40Q", "Max-Q", "MIG-1g.5gb"]


@settings(derandomize=True, max_examples=500, deadline=None)
@given(
    st.lists(st.sampled_from(MAKERS + MODELS + SIZES), min_size=1, max_size=4, unique=True),
    st.sampled_from(["", "-SHARED"]),
)
def test_a_shown_name_is_its_own_canonical_name(tokens, suffix):
    shown = canonical("-".join(tokens) + suffix)
    assert canonical(shown) == canonical(shown.lower()) == shown


@pytest.mark.parametrize(
    ("card", "wanted", "fits"),
    [
        ("NVIDIA-L40", "L4", False),
        ("NVIDIA-L40S", "L40", False),
        ("NVIDIA-A100-SXM4-40GB", "A10", False),
        ("NVIDIA-A10G", "A10", False),
        ("NVIDIA-GH200-480GB", "H200", False),
        ("NVIDIA-GeForce-RTX-4070-Ti", "RTX-4070", False),
        ("NVIDIA-A100-SXM4-40GB", "A100-80GB", False),
        ("NVIDIA-H100-80GB-HBM3", "H100-MEGA-80GB", False),
        ("A100-SXM4-40GB-MIG-1g.5gb", "A100", False),
        ("A100-SXM4-40GB-MIG-1g.5gb", "5GB+", False),
        ("Tesla-T4-SHARED", "T4", False),
        ("Tesla-T4-SHARED", "GPU", False),
        ("NVIDIA-L4", "80GB+", False),
        ("NVIDIA-H200", "80GB", False),
        ("NVIDIA-H200", "amd:80GB+", False),
        ("NVIDIA-H200", "nvidia:80GB+", True),
        ("NVIDIA-H100-PCIe", "80GB", True),
        ("NVIDIA-A100-SXM4-40GB", "a100-40gb", True),
        ("NVIDIA-A100-SXM4-80GB", "A100", True),
        ("NVIDIA-H100-80GB-HBM3", "H100-80GB", True),
        ("NVIDIA-H100-MEGA-80GB", "H100", True),
        ("NVIDIA-GeForce-RTX-4070", "RTX4070", True),
        ("NVIDIA-GeForce-RTX-4070", "NVIDIA-GeForce-RTX-4070", True),
        ("G2", "GPU", True),
    ],
)
def test_matching(card, wanted, fits):
    verdict = check_fit(capacity_of(node("n", card)), ask(wanted))
    assert verdict.fit == ("now" if fits else "never")
    assert fits or verdict.message.endswith(f"the cluster has {canonical(card)}")


@pytest.mark.parametrize("wanted", ["A100", "40GB+"])
def test_the_larger_card_is_used_only_when_the_smaller_is_full(wanted):
    capacity = capacity_of(node("large", "A100-80GB", 1), node("small", "A100", 8))
    assert chosen(capacity, ask(wanted)) == ["small"]
    capacity.put_pod(pod("p", "small", 8))
    assert chosen(capacity, ask(wanted)) == ["large"]


@pytest.mark.parametrize(
    ("labels", "model"),
    [
        ({SKYPILOT: "unknown", PRODUCT: "NVIDIA-L4"}, "L4"),
        ({GKE: "", KARPENTER: "l4"}, "L4"),
        ({"amd.com/gpu.product-name": "AMD_Radeon_Graphics", PRODUCT: "NVIDIA-L4"}, "L4"),
        ({}, "GPU"),
        ({KARPENTER: "a100", "karpenter.k8s.aws/instance-gpu-memory": "81920"}, "A100-80GB"),
        ({SKYPILOT: "a100", PRODUCT: "A100-SXM4-40GB-MIG-1g.5gb"}, "A100-MIG-1g.5gb"),
        ({GKE: "nvidia-l4", "cloud.google.com/gke-gpu-sharing-strategy": "mps"}, "L4-SHARED"),
        ({GKE: "a100", "cloud.google.com/gke-gpu-partition-size": "1g.5gb"}, "A100-MIG-1g.5gb"),
        ({PRODUCT: "NVIDIA-L4", "nvidia.com/gpu.sharing-strategy": "none"}, "L4"),
    ],
)
def test_several_labels_on_one_node(labels, model):
    assert models(labelled(labels)) == [model]


def test_an_empty_label_means_no_gpu():
    assert models(node("cpu", labels={PRODUCT: "", GKE: ""})) == []


def test_cards_and_slices_on_one_node_are_counted_apart():
    mig = "nvidia.com/mig-1g.5gb"
    capacity = capacity_of(node("n", "A100", 1, has={mig: "7"}, taints=[taint(GPU)]))
    assert check_fit(capacity, ask("A100:2")).fit == "never"
    (slot,) = capacity.place(ask("A100-MIG-1g.5gb:7"))
    assert [each["key"] for each in tolerations_for(slot.device, False)][:2] == [mig, GPU]


def test_gpus_whose_plugin_is_not_up_are_waited_for():
    capacity = capacity_of(node("n", labels={PRODUCT: "NVIDIA-L4", "nvidia.com/gpu.count": "4"}))
    assert check_fit(capacity, ask("L4:4")).reason == "GpusWithdrawn"
    assert check_fit(capacity, ask("L4:5")).fit == "never"


def test_a_tpu_pod_takes_one_whole_host():
    labels = {TPU: "tpu-v6e-slice", TOPOLOGY: "2x4"}
    capacity = capacity_of(
        labelled(labels, "google.com/tpu", 8, "single"),
        labelled(labels | {TOPOLOGY: "4x4"}, "google.com/tpu", 4, "one-of-four"),
    )
    (slot,) = capacity.place(ask("tpu-v6e-8"))
    assert slot.device == Device("google.com/tpu", "tpu-v6e-slice", "google", 8, labels)
    verdict = check_fit(capacity, ask("tpu-v6e-4"))
    assert verdict.fit == "never"
    assert "hosts have 8" in verdict.message


def test_the_device_for_an_unpinned_pod():
    busy = capacity_of(node("n", "NVIDIA-L4"), pod("p", "n", 4))
    assert device_for(busy, ask("l4:2")) == Device(GPU, "L4", "nvidia", 2, {PRODUCT: "NVIDIA-L4"})
    shape = labelled({GKE: "nvidia-tesla-t4"})
    assert device_for(busy, ask("T4"), [shape]).selector == {GKE: "nvidia-tesla-t4"}
    assert device_for(busy, ask("MI300X:2")) == Device("amd.com/gpu", "MI300X", "amd", 2, {})
    assert device_for(busy, ask("Trainium2")).resource == "aws.amazon.com/neuron"


def test_spot_jobs_go_to_spot_nodes_only():
    key = "cloud.google.com/gke-spot"
    capacity = capacity_of(node("regular"))
    assert check_fit(capacity, ask(spot=True)).message == "no node is labelled as a spot node"
    capacity.put_node(node("spot", labels={key: "true"}, taints=[taint(key, "true")]))
    assert chosen(capacity, ask(spot=True)) == ["spot"]
    assert chosen(capacity, ask()) == ["regular"]
    assert key in [each["key"] for each in tolerations_for(None, True)]
