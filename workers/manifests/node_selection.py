"""Steering a pod to its nodes, with tolerations, a node selector and node affinity."""

from broker.types import Json
from workers.accelerators.dra import needs_claim
from workers.accelerators.offers import AcceleratorRequest, Device
from workers.accelerators.spellings import (
    Term,
    expression,
    model_terms,
    spot_terms,
    whole_card_terms,
)
from workers.manifests.inputs import PodInputs
from workers.placement.requirements import tolerations_for

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def select_nodes(spec: Json, inputs: PodInputs, device: Device | None, node: str | None) -> None:
    """Pins the pod to `node`. With no node, requires the labels of the nodes that would do."""
    option, autoscaler = inputs.option, inputs.config.settings.autoscaler
    spec["tolerations"] = [*(spec.get("tolerations") or ()), *tolerations_for(device, option.spot)]
    if node:
        if device:
            spec["nodeSelector"] = {**device.selector, **(spec.get("nodeSelector") or {})}
        _join_terms(spec, [[expression("metadata.name", "In", node)]], "matchFields")
        return
    # A ResourceClaim names the model itself.
    if option.accelerator and not (device and needs_claim(device.resource)):
        wanted = AcceleratorRequest.of(option.accelerator, inputs.spec.num_nodes)
        device = device or wanted.guess()
        _require(spec, model_terms(wanted, device, autoscaler))
        _require(spec, whole_card_terms(device, autoscaler))
    _require(spec, spot_terms(option.spot, autoscaler))
    if inputs.network and (label := inputs.network.label):
        _require(spec, [[expression(label.key, label.operator, *label.values)]])


def _require(spec: Json, terms: list[Term]) -> None:
    """With a node selector where that can say it, since GKE Autopilot insists on one."""
    if len(terms) == 1 and all(e["operator"] == "In" and len(e["values"]) == 1 for e in terms[0]):
        selector = {each["key"]: each["values"][0] for each in terms[0]}
        spec["nodeSelector"] = selector | (spec.get("nodeSelector") or {})
    elif terms:
        _join_terms(spec, terms, "matchExpressions")


def _join_terms(spec: Json, terms: list[Term], kind: str) -> None:
    """Terms are alternatives, so a new requirement has to join each of those already there."""
    affinity = spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})
    required = affinity.setdefault(_REQUIRED, {})
    required["nodeSelectorTerms"] = [
        given | {kind: [*(given.get(kind) or ()), *term]}
        for given in required.get("nodeSelectorTerms") or [{}]
        for term in terms
    ]
