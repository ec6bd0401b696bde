"""The labels by which an unpinned pod asks for its model, even of a node that nobody has seen."""

import math
from collections.abc import Mapping

from broker.model import gpu_names
from broker.types import Json
from workers.accelerators import conventions
from workers.accelerators.conventions import CONVENTIONS, Convention
from workers.accelerators.offers import AcceleratorRequest, Device

Term = list[Json]
"""Expressions of node affinity, all of which must hold. A list of terms gives alternatives."""

_Labels = dict[str, list[str]]


def expression(key: str, operator: str, *values: str) -> Json:
    return {"key": key, "operator": operator} | ({"values": list(values)} if values else {})


def model_terms(wanted: AcceleratorRequest, device: Device, autoscaler: str | None) -> list[Term]:
    """No terms at all if any card will do.

    An autoscaler knows only its own labels. It adds no node for another, or refuses the pod.
    """
    own = [each for each in CONVENTIONS if autoscaler and each.autoscaler == autoscaler]
    seen = _term({key: [value] for key, value in device.selector.items()})
    if seen and (not own or gpu_names.is_slice(device.model) or device.vendor == "google"):
        return [seen]
    if device.model != wanted.label and (seen or autoscaler == "gke"):
        wanted = AcceleratorRequest(device.model, device.count, hosts=wanted.hosts)
    # With no spelling of its own, the pod would be taken for one that accepts any card.
    spellings = _spellings(wanted, own) or _spellings(wanted, list(CONVENTIONS))
    if autoscaler == "gke":
        # It cannot make a node pool for a choice of values.
        spellings = [{key: values[:1] for key, values in each.items()} for each in spellings]
    if not seen:
        return list(map(_term, spellings))
    if same := [each for each in spellings if _accepts(each, device.selector)]:
        return [_term(same[0])]
    # A new node gets labels such as NVIDIA's only once it runs.
    new = [expression(key, "DoesNotExist") for key in device.selector if not _has(own, key)]
    return [*([*_term(each), *new] for each in spellings), seen]


def whole_card_terms(device: Device, autoscaler: str | None) -> list[Term]:
    """A node that offers slices may still carry the whole card's name in another label."""
    if device.vendor != "nvidia" or gpu_names.is_slice(device.model):
        return []
    unpartitioned = expression(conventions.GKE_PARTITION, "DoesNotExist")
    if autoscaler == "gke":
        return [[expression(conventions.GKE_SHARING, "DoesNotExist"), unpartitioned]]
    if autoscaler == "karpenter":
        # For a NotIn, it would give the new node that label.
        key = conventions.NVIDIA_SHARING
        return [[expression(key, "DoesNotExist")], [expression(key, "In", "none")]]
    [products] = [each for each in CONVENTIONS if each.label == conventions.NVIDIA_PRODUCT]
    shared = [f"{value}-SHARED" for value in _values(products, device.model)]
    banned = conventions.SHARING | {products.label: tuple(filter(_is_label, shared))}
    return [[*(expression(k, "NotIn", *v) for k, v in banned.items() if v), unpartitioned]]


def spot_terms(spot: bool | None, autoscaler: str | None) -> list[Term]:
    if spot is None:
        return []
    own = [each for each in conventions.SPOT_LABELS if autoscaler and each.autoscaler == autoscaler]
    labels = own or conventions.SPOT_LABELS
    if spot:
        return [[expression(each.key, "In", each.value)] for each in labels]
    return [[expression(each.key, "NotIn", each.value) for each in labels]]


def _term(labels: _Labels) -> Term:
    return [expression(key, "In", *values) for key, values in labels.items()]


def _accepts(spelling: _Labels, labels: Mapping[str, str]) -> bool:
    return all(labels.get(key) in values for key, values in spelling.items())


def _has(among: list[Convention], key: str) -> bool:
    return any(key in (each.label, each.memory_label) for each in among)


def _spellings(wanted: AcceleratorRequest, among: list[Convention]) -> list[_Labels]:
    models = _models(wanted)
    if models and gpu_names.known_vendor(models[0]) == "google":
        return [_tpu(models[0], wanted.units * wanted.hosts)]
    return [labels for convention in among for labels in _spelt_in(convention, models)]


def _spelt_in(convention: Convention, models: list[str]) -> list[_Labels]:
    # Values that are known to exist go first, for an autoscaler that takes only one.
    models = sorted(models, key=lambda model: not _listed(convention, model))
    values: list[str] = []
    by_memory: list[_Labels] = []
    for model in models:
        plain, size = gpu_names.plain(model), gpu_names.memory_gb(model) or 0
        if convention.sizes_apart or model != f"{plain}-{size}GB":
            values += _values(convention, model)
        elif (key := convention.memory_label) and plain not in models:
            named = _values(convention, plain)
            by_memory += [{convention.label: named, key: [str(size * 1024)]}] if named else []
    by_name = [{convention.label: list(dict.fromkeys(values))}] if values else []
    return by_name + by_memory


def _models(accelerator: AcceleratorRequest) -> list[str]:
    """The best first."""
    if accelerator.memory_gb is not None:
        sizes = {model: gpu_names.memory_gb(model) or 0 for model in gpu_names.KNOWN_CARDS}
        return [
            model
            for model, size in sorted(sizes.items(), key=lambda each: each[1])
            if (
                size == accelerator.memory_gb
                or (accelerator.at_least and size > accelerator.memory_gb)
            )
            and accelerator.guess().vendor == gpu_names.known_vendor(model)
        ] or [f"{accelerator.memory_gb}GB"]
    if accelerator.model is None or accelerator.model in (gpu_names.ANY_GPU, gpu_names.ANY_NEURON):
        return []
    larger = [
        card for card in gpu_names.KNOWN_CARDS if gpu_names.stands_in_for(card, accelerator.model)
    ]
    return list(dict.fromkeys([accelerator.model, *larger]))


def _values(convention: Convention, model: str) -> list[str]:
    if (gpu_names.known_vendor(model) or "nvidia") not in convention.vendors:
        return []
    words = {"name": model, "lower": model.lower(), "underscored": model.replace("-", "_")}
    regular = [form.format(**words) for form in convention.forms]
    listed = _listed(convention, model)
    # GKE refuses a pod that names an accelerator which it does not know.
    values = listed if listed and convention.label == conventions.GKE else listed + regular
    return list(filter(_is_label, values))


def _listed(convention: Convention, model: str) -> list[str]:
    named = [value for value in convention.values if gpu_names.canonical(value) == model]
    return named + [value for value, meant in convention.only.items() if meant == model]


def _tpu(model: str, chips: int) -> _Labels:
    """With the usual topology for that many chips: the one that is nearest to a cube."""
    sides = [1] * (3 if model.startswith(("tpu-v4", "tpu-v5p")) else 2)
    while math.prod(sides) < chips:
        sides = sorted([sides[0] * 2, *sides[1:]])
    topology = "2x2x1" if sides == [1, 2, 2] else "x".join(map(str, sides))
    labels = {conventions.GKE_TPU: [model.removesuffix(gpu_names.MULTI_HOST)]}
    return labels | ({conventions.GKE_TOPOLOGY: [topology]} if math.prod(sides) == chips else {})


def _is_label(value: str) -> bool:
    return len(value) <= 63 and value[-1].isalnum() and "+" not in value
