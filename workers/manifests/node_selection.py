"""Steering a pod to its nodes, with tolerations, a node selector and node affinity."""

from broker.types import Json
from workers.accelerators.dra import needs_claim
from workers.accelerators.offers import AcceleratorRequest, Device
from workers.accelerators.spellings import Labels, rules_against_slices, spellings_of
from workers.manifests.inputs import PodInputs
from workers.placement.requirements import SPOT_LABELS, tolerations_for

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def select_nodes(spec: Json, inputs: PodInputs, device: Device | None, node: str | None) -> None:
    """Pins the pod to `node`. With no node, requires the labels of the nodes that would do."""
    spec["tolerations"] = [
        *(spec.get("tolerations") or ()),
        *tolerations_for(device, inputs.option.spot),
    ]
    if device:
        spec["nodeSelector"] = {**device.selector, **(spec.get("nodeSelector") or {})}
    if node:
        _require_one_of(spec, [{"metadata.name": [node]}], "matchFields")
        return
    claimed = device and needs_claim(device.resource)  # The claim names the model.
    if inputs.option.accelerator and not (claimed or (device and device.selector)):
        accelerator = AcceleratorRequest.of(inputs.option.accelerator)
        _require_one_of(spec, spellings_of(accelerator, inputs.config.settings.autoscaler))
    if inputs.option.spot:
        _require_one_of(spec, [{key: [value]} for key, value in SPOT_LABELS])
    if device and not claimed and (rules := rules_against_slices(device)):
        _join_terms(spec, [rules], "matchExpressions")


def _require_one_of(spec: Json, choices: list[Labels], kind: str = "matchExpressions") -> None:
    if not choices:
        return
    rules = [
        [{"key": key, "operator": "In", "values": values} for key, values in choice.items()]
        for choice in choices
    ]
    _join_terms(spec, rules, kind)


def _join_terms(spec: Json, rules: list[list[Json]], kind: str) -> None:
    """Terms are alternatives, so a new requirement has to join each of those already there."""
    affinity = spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})
    required = affinity.setdefault(_REQUIRED, {})
    required["nodeSelectorTerms"] = [
        term | {kind: [*(term.get(kind) or ()), *rule]}
        for term in required.get("nodeSelectorTerms") or [{}]
        for rule in rules
    ]
