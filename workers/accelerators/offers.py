"""The accelerators that a node offers, and which of them answer a request."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from broker.model import gpu_names
from broker.model.accelerator import Accelerator
from workers.accelerators import conventions
from workers.accelerators.conventions import CONVENTIONS

RESOURCES = {
    "nvidia": "nvidia.com/gpu",
    "amd": "amd.com/gpu",
    "google": "google.com/tpu",
    "aws": "aws.amazon.com/neuron",
}
_VENDORS = {resource: vendor for vendor, resource in RESOURCES.items()}

DECLARED_MODEL = "broker/model"
"""Names the model of a node shape. No real node has it, so no pod asks for it."""

_UNLABELLED = {"google": "tpu", "aws": gpu_names.ANY_NEURON}
_MEMORY_LABELS = tuple(each.memory_label for each in CONVENTIONS if each.memory_label)
_COUNT_LABELS = tuple(each.count_label for each in CONVENTIONS if each.count_label)


@dataclass(frozen=True, slots=True)
class Device:
    """What a pod asks Kubernetes for, to get the accelerators that its job named."""

    resource: str
    model: str
    vendor: str
    count: int
    selector: Mapping[str, str] = field(default_factory=dict, hash=False)


class AcceleratorOffer(NamedTuple):
    """One kind of accelerator on a node."""

    resource: str
    model: str
    vendor: str
    installed: int  # withdrawn ones included
    selector: tuple[tuple[str, str], ...]
    memory_gb: int = 0  # 0 where unknown
    hosts: int = 1  # of its TPU slice

    def device(self, count: int) -> Device:
        return Device(self.resource, self.model, self.vendor, count, dict(self.selector))


def offers_of(
    labels: Mapping[str, str], capacity: Mapping[str, int]
) -> tuple[AcceleratorOffer, ...]:
    """Reads each node by its own labels, so that conventions mix freely within a cluster."""
    offers = [
        _offer(labels, resource, vendor, installed)
        for resource, installed in sorted(capacity.items())
        if installed > 0 and (vendor := _vendor_of(resource))
    ]
    return tuple(offers) or _not_yet_advertised(labels)


def is_accelerator(resource: str) -> bool:
    return _vendor_of(resource) is not None


def _vendor_of(resource: str) -> str | None:
    if resource.startswith(("nvidia.com/mig-", "nvidia.com/gpu.shared")):
        return "nvidia"
    return _VENDORS.get(resource)


def _not_yet_advertised(labels: Mapping[str, str]) -> tuple[AcceleratorOffer, ...]:
    """Cards that the labels count while the device plugin is down or still starting."""
    if installed := _number(labels, _COUNT_LABELS):
        for vendor, resource in RESOURCES.items():
            offer = _offer(labels, resource, vendor, installed)
            if offer.selector and gpu_names.known_vendor(offer.model) == vendor:
                return (offer,)
    return ()


def _offer(
    labels: Mapping[str, str], resource: str, vendor: str, installed: int
) -> AcceleratorOffer:
    model, keys = _model(labels, vendor)
    memory, hosts = 0, 1
    if vendor == "google":
        keys.append(conventions.GKE_TOPOLOGY)
        sides = re.findall(r"\d+", labels.get(conventions.GKE_TOPOLOGY, ""))
        hosts = math.ceil(math.prod(map(int, sides)) / installed) or 1
        model += gpu_names.MULTI_HOST if hosts > 1 else ""
    elif vendor != "aws":
        labelled = round(_number(labels, _MEMORY_LABELS) / 1024)
        # Karpenter calls both sizes `a100`, and both `v100`.
        if (model, labelled) in (("A100", 80), ("V100", 32)):
            model = f"{model}-{labelled}GB"
            keys += _MEMORY_LABELS
        if vendor == "nvidia":
            model, keys = _sliced(labels, resource, model, keys)
        memory = 0 if gpu_names.is_slice(model) else gpu_names.memory_gb(model) or labelled
    selector = tuple((key, labels[key]) for key in keys if labels.get(key))
    return AcceleratorOffer(resource, model, vendor, installed, selector, memory, hosts)


def _model(labels: Mapping[str, str], vendor: str) -> tuple[str, list[str]]:
    """The model and its label. One that names a known model beats one that does not."""
    readings = [
        (each.only[value] if each.only else gpu_names.canonical(value), each.label)
        for each in CONVENTIONS
        if (value := labels.get(each.label)) and vendor in each.vendors
        if not each.only or value in each.only
    ]
    for wanted in (vendor, None):
        for model, key in readings:
            if gpu_names.known_vendor(model) == wanted:
                return model, [key]
    return labels.get(DECLARED_MODEL) or _UNLABELLED.get(vendor, gpu_names.ANY_GPU), []


def _sliced(
    labels: Mapping[str, str], resource: str, model: str, keys: list[str]
) -> tuple[str, list[str]]:
    """Gives a slice a name of its own, even where another label names the whole card."""
    product = gpu_names.canonical(labels.get(conventions.NVIDIA_PRODUCT, ""))
    whole = resource == RESOURCES["nvidia"]
    if whole and gpu_names.is_slice(product):
        return product, [conventions.NVIDIA_PRODUCT]
    card = model.removesuffix("-SHARED")
    if resource.startswith("nvidia.com/mig-"):
        own = resource.removesuffix(".shared") + ".product"
        if labels.get(own):
            card, keys = gpu_names.canonical(labels[own]), [own]
        profile = resource.removeprefix("nvidia.com/mig-").replace(".shared", "-SHARED")
        if card.endswith("-SHARED") and not profile.endswith("-SHARED"):
            profile += "-SHARED"
        return f"{card.partition('-MIG-')[0]}-MIG-{profile}", keys
    if partition := labels.get(conventions.GKE_PARTITION):
        card = gpu_names.canonical(f"{card}-MIG-{partition}")
        keys = [*keys, conventions.GKE_PARTITION]
    sharing = [key for key, ways in conventions.SHARING.items() if labels.get(key) in ways]
    if sharing or not whole or model.endswith("-SHARED"):
        return f"{card}-SHARED", keys + sharing
    return card, keys


def _number(labels: Mapping[str, str], keys: tuple[str, ...]) -> int:
    return next((int(labels[key]) for key in keys if labels.get(key, "").isdecimal()), 0)


class AcceleratorRequest(NamedTuple):
    """A request for accelerators, in the names that offers use."""

    model: str | None
    units: int
    vendor: str | None = None
    memory_gb: int | None = None
    at_least: bool = False
    only: frozenset[str] | None = None
    """The models that the scheduler allows for now, of those that would do."""
    hosts: int = 1
    """Of the TPU slice that the job takes whole."""

    @classmethod
    def of(cls, accelerator: Accelerator, ranks: int = 1) -> "AcceleratorRequest":
        model, units = None, accelerator.count
        if accelerator.name:
            model, units = gpu_names.model_and_units(accelerator.name, units)
        vendor = accelerator.vendor.lower() if accelerator.vendor else None
        hosts = ranks if model and model.endswith(gpu_names.MULTI_HOST) else 1
        return cls(model, units, vendor, accelerator.memory_gb, accelerator.at_least, hosts=hosts)

    @property
    def label(self) -> str:
        size = f"{self.memory_gb}GB{'+' * self.at_least}" if self.memory_gb else gpu_names.ANY_GPU
        return self.model or (f"{self.vendor}:{size}" if self.vendor else size)

    def guess(self) -> Device:
        """The device to ask for when no node shows how the cluster labels it."""
        vendor = self.vendor or gpu_names.known_vendor(self.model or "") or "nvidia"
        vendor = vendor if vendor in RESOURCES else "nvidia"
        return Device(RESOURCES[vendor], self.label, vendor, self.units)


@lru_cache(maxsize=16384)
def preference(accelerator: AcceleratorRequest, offer: AcceleratorOffer) -> int | None:
    """None if the offer is not what is asked for; otherwise lower is better."""
    if accelerator.vendor not in (None, offer.vendor):
        return None
    if accelerator.only is not None and offer.model not in accelerator.only:
        return None
    if accelerator.memory_gb is not None:
        spare = offer.memory_gb - accelerator.memory_gb
        return spare if spare == 0 or (spare > 0 and accelerator.at_least) else None
    if accelerator.model in (None, gpu_names.ANY_GPU):
        is_gpu = offer.vendor in ("nvidia", "amd") and not gpu_names.is_slice(offer.model)
        return 0 if is_gpu else None
    if accelerator.model == offer.model or (
        accelerator.model == gpu_names.ANY_NEURON and offer.vendor == "aws"
    ):
        return 0
    return 1 if gpu_names.stands_in_for(offer.model, accelerator.model or "") else None


def right_size(accelerator: AcceleratorRequest, offer: AcceleratorOffer) -> bool:
    """A pod takes all of a host's TPU chips or none, and a job all the hosts of a slice."""
    if offer.vendor == "google":
        return (accelerator.units, accelerator.hosts) == (offer.installed, offer.hosts)
    return accelerator.units <= offer.installed
