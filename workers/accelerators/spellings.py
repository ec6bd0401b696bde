"""How a node that nobody has seen might be labelled, so that a pod can still ask for its model."""

from workers.accelerators import conventions, names
from workers.accelerators.offers import AcceleratorRequest, Device

Labels = dict[str, list[str]]
"""A node must have all of these keys, each with one of its values."""

_OWN_LABEL = {
    "gke": conventions.GKE,
    "karpenter": conventions.KARPENTER,
    "coreweave": conventions.COREWEAVE,
    "nebius": conventions.NEBIUS,
}

# Values that do not follow from the model's name.
_IRREGULAR = {
    conventions.GKE: (
        "nvidia-tesla-k80", "nvidia-tesla-p4", "nvidia-tesla-p100", "nvidia-tesla-v100",
        "nvidia-tesla-t4", "nvidia-tesla-a100", "nvidia-h100-80gb", "nvidia-h200-141gb",
    ),
    conventions.COREWEAVE: (
        "H100_NVLINK_80GB", "H100_PCIE", "A100_NVLINK", "A100_NVLINK_80GB", "A100_PCIE_40GB",
        "A100_PCIE_80GB", "RTX_A4000", "RTX_A5000", "RTX_A6000", "Tesla_V100_NVLINK",
    ),
    conventions.NVIDIA_PRODUCT: (
        "Tesla-P100-PCIE-16GB", "Tesla-V100-SXM2-16GB", "Tesla-V100-PCIE-16GB",
        "Tesla-V100-SXM2-32GB", "Tesla-V100-PCIE-32GB", "NVIDIA-A100-SXM4-40GB",
        "NVIDIA-A100-PCIE-40GB", "NVIDIA-A100-SXM4-80GB", "NVIDIA-A100-80GB-PCIe",
        "NVIDIA-H100-80GB-HBM3", "NVIDIA-H100-PCIe", "NVIDIA-H100-NVL", "NVIDIA-H200-NVL",
        "NVIDIA-GH200-480GB", "NVIDIA-RTX-A4000", "NVIDIA-RTX-A5000", "NVIDIA-RTX-A6000",
        "NVIDIA-RTX-6000-Ada-Generation", "NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition",
    ),
}  # fmt: skip
_SLICING = {
    conventions.GKE_SHARING: ["time-sharing", "mps"],
    conventions.NVIDIA_SHARING: ["time-slicing", "mps"],
}
_TPU_TOPOLOGIES = {1: "1x1", 4: "2x2", 8: "2x4"}


def spellings_of(accelerator: AcceleratorRequest, autoscaler: str | None = None) -> list[Labels]:
    """Alternatives, the autoscaler's own convention first. None at all if any card will do."""
    models = _models(accelerator)
    if not models:
        return []
    values: Labels = {}
    for model in models:
        if names.known_vendor(model) == "google":
            return [_tpu(model, accelerator.units)]
        for key, spelt in _values(model).items():
            values.setdefault(key, []).extend(value for value in spelt if _is_label(value))
    keys = sorted(
        values, key=lambda key: key != _OWN_LABEL.get(autoscaler or "", conventions.SKYPILOT)
    )
    return [{key: list(dict.fromkeys(values[key]))} for key in keys if values[key]]


def rules_against_slices(device: Device) -> list[dict[str, object]]:
    """A node that offers slices may still carry the whole card's name in another label."""
    if device.vendor != "nvidia" or names.is_slice(device.model):
        return []
    shared = [
        f"{product}-SHARED" for product in _values(device.model).get(conventions.NVIDIA_PRODUCT, ())
    ]
    banned = _SLICING | {conventions.NVIDIA_PRODUCT: list(filter(_is_label, shared))}
    rules: list[dict[str, object]] = [
        {"key": key, "operator": "NotIn", "values": values}
        for key, values in banned.items()
        if values
    ]
    return [*rules, {"key": conventions.GKE_PARTITION, "operator": "DoesNotExist"}]


def _models(accelerator: AcceleratorRequest) -> list[str]:
    if accelerator.memory_gb is not None:
        sizes = {model: names.memory_gb(model) or 0 for model in names.KNOWN_CARDS}
        return [
            model
            for model, size in sizes.items()
            if (
                size == accelerator.memory_gb
                or (accelerator.at_least and size > accelerator.memory_gb)
            )
            and accelerator.guess().vendor == names.known_vendor(model)
        ] or [f"{accelerator.memory_gb}GB"]
    if accelerator.model is None or accelerator.model in (names.ANY_GPU, names.ANY_NEURON):
        return []
    larger = [card for card in names.KNOWN_CARDS if names.stands_in_for(card, accelerator.model)]
    return list(dict.fromkeys([accelerator.model, *larger]))


def _values(model: str) -> Labels:
    lower, vendor = model.lower(), names.known_vendor(model)
    if vendor == "aws":
        return {conventions.SKYPILOT: [lower], conventions.KARPENTER_NEURON: [lower]}
    if vendor == "amd":
        products = [f"AMD_Instinct_{model}_OAM", f"AMD_Instinct_{model}"]
        return {
            conventions.SKYPILOT: [lower],
            conventions.KARPENTER: [lower],
            conventions.AMD_PRODUCT: products,
        }
    regular = {
        conventions.SKYPILOT: [lower],
        conventions.GKE: [f"nvidia-{lower}"],
        conventions.KARPENTER: [lower],
        conventions.COREWEAVE: [model.replace("-", "_")],
        conventions.NEBIUS: [model],
        conventions.NVIDIA_PRODUCT: [
            f"NVIDIA-{model}",
            f"Tesla-{model}",
            f"NVIDIA-GeForce-{model}",
            model,
        ],
    }
    for key, known in _IRREGULAR.items():
        found = [value for value in known if names.canonical(value) == model]
        # GKE refuses a pod that names an accelerator which it does not know.
        regular[key] = (found or regular[key]) if key == conventions.GKE else found + regular[key]
    return regular


def _tpu(model: str, chips: int) -> Labels:
    labels = {conventions.GKE_TPU: [model]}
    topology = "2x2x1" if model.startswith(("tpu-v4", "tpu-v5p")) else _TPU_TOPOLOGIES.get(chips)
    return labels | ({conventions.GKE_TOPOLOGY: [topology]} if topology else {})


def _is_label(value: str) -> bool:
    return len(value) <= 63 and value[-1].isalnum() and "+" not in value
