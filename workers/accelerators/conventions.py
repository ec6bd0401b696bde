"""What each provider and tool writes on a node: its accelerators, its taints, and spot capacity.

docs/operate/providers.md says which of this was run, and which only read.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

SKYPILOT = "skypilot.co/accelerator"
NVIDIA_PRODUCT = "nvidia.com/gpu.product"
NVIDIA_SHARING = "nvidia.com/gpu.sharing-strategy"
GKE = "cloud.google.com/gke-accelerator"
GKE_PARTITION = "cloud.google.com/gke-gpu-partition-size"
GKE_SHARING = "cloud.google.com/gke-gpu-sharing-strategy"
GKE_TPU = "cloud.google.com/gke-tpu-accelerator"
GKE_TOPOLOGY = "cloud.google.com/gke-tpu-topology"


@dataclass(frozen=True)
class Convention:
    """One way to name a node's accelerators in its labels."""

    label: str
    vendors: tuple[str, ...]
    forms: tuple[str, ...] = ()
    """How the value follows from a model, such as RTX-4090, rtx-4090 or RTX_4090."""
    values: tuple[str, ...] = ()
    """Values that follow no form, but from which `canonical` can read the model."""
    only: Mapping[str, str] = field(default_factory=dict)
    """For a label that does not spell the model: the values that stand for one."""
    count_label: str | None = None
    memory_label: str | None = None
    """In MiB, for each card."""
    sizes_apart: bool = True
    """False if an A100-80GB is called A100 too."""
    autoscaler: str | None = None
    """The value of `kubernetes.autoscaler` that can add a node with this label."""


def _aws(prefix: str) -> Convention:
    return Convention(
        f"{prefix}/instance-gpu-name",
        ("nvidia", "amd"),
        ("{lower}",),
        ("rtx-pro-server-6000",),
        count_label=f"{prefix}/instance-gpu-count",
        memory_label=f"{prefix}/instance-gpu-memory",
        sizes_apart=False,
        autoscaler="karpenter",
    )


# An ordinary AKS node pool names only its size of virtual machine.
_AZURE_SIZES = {
    "V100": ("NC6s_v3", "NC12s_v3", "NC24s_v3", "NC24rs_v3"),
    "V100-32GB": ("ND40rs_v2",),
    "T4": ("NC4as_T4_v3", "NC8as_T4_v3", "NC16as_T4_v3", "NC64as_T4_v3"),
    "A10": ("NV36ads_A10_v5", "NV36adms_A10_v5", "NV72ads_A10_v5"),
    "A100": ("ND96asr_v4",),
    "A100-80GB": ("NC24ads_A100_v4", "NC48ads_A100_v4", "NC96ads_A100_v4", "ND96amsr_A100_v4"),
    "H100": ("NC40ads_H100_v5", "NC80adis_H100_v5", "ND96isr_H100_v5"),
    "H200": ("ND96isr_H200_v5",),
    "MI300X": ("ND96isr_MI300X_v5",),
}

# The most trusted first.
CONVENTIONS = (
    Convention(GKE_TPU, ("google",)),
    Convention(
        "karpenter.k8s.aws/instance-accelerator-name", ("aws",), ("{lower}",),
        count_label="karpenter.k8s.aws/instance-accelerator-count", autoscaler="karpenter",
    ),
    Convention(SKYPILOT, ("nvidia", "amd", "google", "aws"), ("{lower}",)),
    Convention(
        GKE, ("nvidia",), ("nvidia-{lower}",),
        (
            "nvidia-tesla-k80", "nvidia-tesla-p4", "nvidia-tesla-p100", "nvidia-tesla-v100",
            "nvidia-tesla-t4", "nvidia-tesla-a100", "nvidia-l4", "nvidia-a100-80gb",
            "nvidia-h100-80gb", "nvidia-h100-mega-80gb", "nvidia-h200-141gb", "nvidia-b200",
            "nvidia-gb200", "nvidia-rtx-pro-6000",
        ),
        count_label="cloud.google.com/gke-accelerator-count", autoscaler="gke",
    ),
    Convention(
        NVIDIA_PRODUCT, ("nvidia",),
        ("NVIDIA-{name}", "Tesla-{name}", "NVIDIA-GeForce-{name}", "{name}"),
        (
            "Tesla-P100-PCIE-16GB", "Tesla-V100-SXM2-16GB", "Tesla-V100-PCIE-16GB",
            "Tesla-V100-SXM2-32GB", "Tesla-V100-PCIE-32GB", "NVIDIA-A100-SXM4-40GB",
            "NVIDIA-A100-PCIE-40GB", "NVIDIA-A100-SXM4-80GB", "NVIDIA-A100-80GB-PCIe",
            "NVIDIA-H100-80GB-HBM3", "NVIDIA-H100-PCIe", "NVIDIA-H100-NVL", "NVIDIA-H200-NVL",
            "NVIDIA-GH200-480GB", "NVIDIA-B300-SXM6-AC", "NVIDIA-A10-24Q", "NVIDIA-RTX-A4000",
            "NVIDIA-RTX-A5000", "NVIDIA-RTX-A6000", "NVIDIA-RTX-6000-Ada-Generation",
            "NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition",
            "NVIDIA-RTX-PRO-6000-Blackwell-Workstation-Edition",
            "NVIDIA-RTX-PRO-6000-Blackwell-Max-Q-Workstation-Edition",
        ),
        count_label="nvidia.com/gpu.count", memory_label="nvidia.com/gpu.memory",
    ),
    Convention(
        "amd.com/gpu.product-name", ("amd",),
        ("AMD_Instinct_{name}_OAM", "AMD_Instinct_{name}", "AMD_Instinct_{name}_VF"),
    ),
    Convention(
        "gpu.nvidia.com/class", ("nvidia",), ("{underscored}",),
        (
            "H100_NVLINK_80GB", "H100_PCIE", "A100_NVLINK", "A100_NVLINK_80GB", "A100_PCIE_40GB",
            "A100_PCIE_80GB", "RTX_A4000", "RTX_A5000", "RTX_A6000", "Tesla_V100_NVLINK",
        ),
        autoscaler="coreweave",
    ),
    _aws("karpenter.k8s.aws"),
    _aws("eks.amazonaws.com"),
    Convention("nebius.com/gpu-name", ("nvidia",), ("{name}",), autoscaler="nebius"),
    Convention(
        "node.kubernetes.io/instance-type", ("nvidia", "amd"),
        only={f"Standard_{size}": model for model, sizes in _AZURE_SIZES.items() for size in sizes},
        autoscaler="karpenter",
    ),
    Convention(
        "karpenter.azure.com/sku-gpu-name", ("nvidia", "amd"), ("{name}",),
        count_label="karpenter.azure.com/sku-gpu-count", sizes_apart=False, autoscaler="karpenter",
    ),
)  # fmt: skip

# Only these values mean sharing. Karpenter writes a random number into a label that a pod's
# `NotIn` rule names.
SHARING: dict[str, tuple[str, ...]] = {
    GKE_SHARING: ("time-sharing", "mps"),
    NVIDIA_SHARING: ("time-slicing", "mps"),
}

# Beside the taint that is named after the resource: that of AKS's guide, and Konduktor's.
GPU_TAINTS = {"sku": "gpu", "trainy.ai/accelerator-profile": "{lower}-{count}"}


@dataclass(frozen=True)
class SpotLabel:
    """A label of spot nodes. With `tainted`, they may have a taint of the same key."""

    key: str
    value: str
    tainted: bool = False
    autoscaler: str | None = None


SPOT_LABELS = (
    SpotLabel("cloud.google.com/gke-spot", "true", tainted=True, autoscaler="gke"),
    SpotLabel("cloud.google.com/gke-preemptible", "true", tainted=True),
    SpotLabel("karpenter.sh/capacity-type", "spot", autoscaler="karpenter"),
    SpotLabel("eks.amazonaws.com/capacityType", "SPOT"),
    SpotLabel("kubernetes.azure.com/scalesetpriority", "spot", tainted=True),
)
