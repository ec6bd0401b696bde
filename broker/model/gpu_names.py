"""One name for each accelerator model, however a label or a user spells it."""

import re
from functools import lru_cache

ANY_GPU = "GPU"
ANY_NEURON = "Neuron"
MULTI_HOST = "-multihost"
"""Ends the model's name on each host of a TPU slice that has several."""
TPU_SLICE_LABEL = "cloud.google.com/gke-nodepool"

# The memory, in GB, that a plain name stands for. Another size is part of the name: A100-80GB.
_NVIDIA = {
    "K80": 12, "M60": 8, "P4": 8, "P40": 24, "P100": 16, "V100": 16, "V100S": 32, "T4": 16,
    "T4G": 16, "A2": 16, "A10": 24, "A10G": 24, "A16": 16, "A30": 24, "A40": 48, "A100": 40,
    "A800": 40, "A4000": 16, "A5000": 24, "A6000": 48, "L4": 24, "L20": 48, "L40": 48, "L40S": 48,
    "H20": 96, "H100": 80, "H100-MEGA-80GB": 80, "H800": 80, "H200": 141, "GH200": 96,
    "B200": 180, "B300": 288, "GB200": 186, "GB300": 288, "RTX-3090": 24, "RTX-4090": 24,
    "RTX-5090": 32, "RTX-6000-ADA": 48, "RTX-PRO-6000": 96,
}  # fmt: skip
_AMD = {
    "MI100": 32, "MI210": 64, "MI250": 128, "MI250X": 128, "MI300A": 128, "MI300X": 192,
    "MI325X": 256, "MI350X": 288, "MI355X": 288,
}  # fmt: skip
_MEMORY_GB = _NVIDIA | _AMD
KNOWN_CARDS = (*_MEMORY_GB, "V100-32GB", "A100-80GB")

# Makers, brands, form factors and cooling, which do not tell one model from another.
_NOISE = re.compile(
    r"NVIDIA|TESLA|GEFORCE|AMD|INSTINCT|PCIE|SXM\d*|NVL|NVLINK|OAM|HBM\d*E?"
    r"|BLACKWELL|SERVER|WORKSTATION|EDITION|GENERATION|AC|PC|VF"
)
_SIZED = re.compile(r"(.+)-(\d+)GB")
_VIRTUAL = re.compile(r"(.+)-(\d+)[QC]")
_SLICE = re.compile(r"(.+?)[-_ ](?:MIG[-_ ](.+?)|(SHARED))", re.IGNORECASE)
_NEURON = re.compile(r"(trainium|inferentia)\d*|neuron", re.IGNORECASE)

# Cloud TPU types: the GKE model, how many of the type's number make one chip, and the most chips
# that one host has.
_TPU_TYPES = {
    "v4": ("tpu-v4-podslice", 2, 4),
    "v5p": ("tpu-v5p-slice", 2, 4),
    "v5e": ("tpu-v5-lite-podslice", 1, 8),
    "v5litepod": ("tpu-v5-lite-podslice", 1, 8),
    "v5lite": ("tpu-v5-lite-device", 1, 8),
    "v6e": ("tpu-v6e-slice", 1, 8),
}
_TPU_TYPE = re.compile(rf"tpu-({'|'.join(_TPU_TYPES)})-(\d{{1,6}})")
_CHIPS_ON_EACH_OF_SEVERAL_HOSTS = 4


@lru_cache(maxsize=4096)
def canonical(name: str) -> str:
    """The name that `broker gpus` shows. Applying it twice changes nothing."""
    name = name.strip()
    if name.lower().startswith("tpu"):
        return name.lower()
    if _NEURON.fullmatch(name):
        return name.capitalize()
    if sliced := _SLICE.fullmatch(name):
        card, profile, shared = sliced.groups()
        suffix = "SHARED" if shared else "MIG-" + profile.lower().replace("shared", "SHARED")
        return f"{_card(card)}-{suffix}"
    return _card(name)


def _card(name: str) -> str:
    tokens = [token for token in re.split(r"[-_\s]+", name.upper()) if token]
    card = "-".join(token for token in tokens if not _NOISE.fullmatch(token)) or ANY_GPU
    card = re.sub(r"^([RG]TX)(?=\d|PRO|A\d)", r"\1-", card)
    card = re.sub(r"^RTX-PRO(?=\d)", "RTX-PRO-", card)
    card = re.sub(r"^RTX-(?=A\d)", "", card)
    card = re.sub(r"(-MAX-Q)+(?=-|$)", "", card) if card.startswith("RTX-PRO-") else card
    card = re.sub(r"(-\d+)G$", r"\1GB", card)
    if card == "H100-MEGA":
        return "H100-MEGA-80GB"
    # A virtual GPU is named for its memory. With all of that, it is the whole card.
    if (virtual := _VIRTUAL.fullmatch(card)) and _MEMORY_GB.get(virtual[1]) == int(virtual[2]):
        return virtual[1]
    sized = _SIZED.fullmatch(card)
    # A GH200's label gives the memory of its CPU.
    if sized and (sized[1] == "GH200" or _MEMORY_GB.get(sized[1]) == int(sized[2])):
        return sized[1]
    return card


def model_and_units(name: str, count: int) -> tuple[str, int]:
    """What a request means for one pod: `tpu-v6e-8` is 8 of `tpu-v6e-slice`."""
    if not (typed := _TPU_TYPE.fullmatch(model := canonical(name))):
        return model, count
    model, per_chip, _ = _TPU_TYPES[typed[1]]
    if tpu_hosts(name) > 1:
        return model + MULTI_HOST, _CHIPS_ON_EACH_OF_SEVERAL_HOSTS * count
    return model, max(1, int(typed[2]) // per_chip) * count


def tpu_hosts(name: str) -> int:
    """How many hosts a type such as `tpu-v6e-16` has. For any other name, 1."""
    if not (typed := _TPU_TYPE.fullmatch(canonical(name))):
        return 1
    _, per_chip, on_one_host = _TPU_TYPES[typed[1]]
    hosts, odd = divmod(chips := int(typed[2]) // per_chip, _CHIPS_ON_EACH_OF_SEVERAL_HOSTS)
    return hosts if chips > on_one_host and not odd else 1


def is_slice(model: str) -> bool:
    return _SLICE.fullmatch(model) is not None


def plain(model: str) -> str:
    """The model without its size: A100 for A100-80GB."""
    sized = _SIZED.fullmatch(model.replace("-MEGA", ""))
    return sized[1] if sized else model


def memory_gb(model: str) -> int | None:
    """The memory of one whole card, where the name tells."""
    if is_slice(model):
        return None
    sized = _SIZED.fullmatch(model)
    return int(sized[2]) if sized else _MEMORY_GB.get(model)


def stands_in_for(model: str, wanted: str) -> bool:
    """Whether `model` is `wanted` with as much memory or more, as A100-80GB is to A100."""
    return plain(model) == wanted and (memory_gb(model) or 0) >= (memory_gb(wanted) or 0)


def known_vendor(model: str) -> str | None:
    if model.startswith("tpu"):
        return "google"
    if _NEURON.fullmatch(model):
        return "aws"
    sliced = _SLICE.fullmatch(model)
    card = plain(sliced[1] if sliced else model)
    if re.match(r"MI\d|RADEON", card):
        return "amd"
    return "nvidia" if card in _NVIDIA else None
