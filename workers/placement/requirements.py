"""All that decides where a pod may run, as one hashable value."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TypeVar

from broker.model.accelerator import Accelerator
from broker.model.gpu_names import TPU_SLICE_LABEL
from broker.types import Json
from workers.accelerators.conventions import GPU_TAINTS, SPOT_LABELS
from workers.accelerators.dra import needs_claim
from workers.accelerators.offers import RESOURCES, AcceleratorOffer, AcceleratorRequest, Device
from workers.placement.constraints import LabelRequirement, ParsedToleration, Rule, Taint, rules_of
from workers.placement.requests import Requests, plus, requests_of

_T = TypeVar("_T")

SPOT_RULE = Rule.any_label((each.key, each.value) for each in SPOT_LABELS)
NO_SPOT_RULE = Rule((tuple(LabelRequirement(e.key, "NotIn", (e.value,)) for e in SPOT_LABELS),))
_SPOT_RULES = {True: (SPOT_RULE,), False: (NO_SPOT_RULE,), None: ()}


@dataclass(frozen=True, slots=True)
class PodRequirements:
    """What a pod needs of its node."""

    requests: Requests  # without the accelerator, whose resource depends on the node
    accelerator: AcceleratorRequest | None
    rules: tuple[Rule, ...]
    tolerations: frozenset[ParsedToleration]
    spot: bool
    predictable: bool  # False if kube-scheduler weighs something that the cache does not hold
    within: str | None = None  # the level at which all the pods must share one domain
    _hash: int = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        # Every waiting shape is looked up after every pod's end.
        parts = (self.requests, self.accelerator, self.rules, self.tolerations, self.within)
        object.__setattr__(self, "_hash", hash(parts))

    def __hash__(self) -> int:
        return self._hash

    @property
    def units(self) -> int:
        """How many accelerators one pod takes."""
        return self.accelerator.units if self.accelerator else 0

    def needs(self, offer: AcceleratorOffer | Device | None) -> Requests:
        """The whole pod's requests, once its accelerator is chosen."""
        return _needs(self.requests, offer.resource, self.units) if offer else self.requests

    def kept_to(self, models: Iterable[str]) -> "PodRequirements":
        """The same, for a pod that may take only these models."""
        accelerator = self.accelerator and self.accelerator._replace(only=frozenset(models))
        return replace(self, accelerator=accelerator)

    def inside(self, labels: Mapping[str, str]) -> "PodRequirements":
        """The same, for pods whose domain has been chosen and has these labels."""
        rules = tuple(Rule.any_label([label]) for label in reversed(list(labels.items())))
        return replace(self, rules=rules + self.rules, within=None)

    def selects(self, labels: Mapping[str, str]) -> bool:
        return not self.rules or all(rule.holds(labels) for rule in self.rules)

    def untolerated(self, taints: Iterable[Taint], offer: AcceleratorOffer | None) -> list[Taint]:
        return [
            taint
            for taint in taints
            if not any(each.covers(taint) for each in _granted(offer, self.units, self.spot))
            and not any(toleration.covers(taint) for toleration in self.tolerations)
        ]


_needs = lru_cache(maxsize=8192)(plus)


@lru_cache(maxsize=1024)
def _shared(value: _T) -> _T:
    """The options of many lines repeat these, so equal ones share one object."""
    return value


def requirements_of(
    pod_spec: Json,
    accelerator: Accelerator | None,
    *,
    spot: bool | None = None,
    ranks: int = 1,
    within: str | None = None,
) -> PodRequirements:
    """`pod_spec` lacks the accelerator's request, toleration and labels."""
    wanted = AcceleratorRequest.of(accelerator, ranks) if accelerator else None
    if wanted and wanted.hosts > 1:
        within = TPU_SLICE_LABEL
    return PodRequirements(
        requests=requests_of(pod_spec),
        accelerator=wanted,
        within=within if ranks > 1 else None,
        rules=_shared(rules_of(pod_spec) + _SPOT_RULES[spot]),
        tolerations=_shared(frozenset(map(ParsedToleration.of, pod_spec.get("tolerations") or ()))),
        spot=bool(spot),
        predictable=_predictable(pod_spec),
    )


def tolerations_for(device: Device | None, spot: bool | None = None) -> list[dict[str, str]]:
    """The tolerations that placement takes for granted, so the final pod must have them."""
    return [
        {field: value for field, value in each._asdict().items() if value}
        for each in _granted(device, device.count if device else 0, bool(spot))
    ]


@lru_cache(maxsize=8192)
def _granted(
    device: AcceleratorOffer | Device | None, count: int, spot: bool
) -> tuple[ParsedToleration, ...]:
    """For the taints that only keep out pods which have no use for such a node."""
    taints = {each.key: "" for each in SPOT_LABELS if spot and each.tainted}
    if device:
        # A node of slices carries the taint of the whole card.
        keys = (device.resource, RESOURCES[device.vendor])
        taints |= {key: "" for key in keys if not needs_claim(key)}
    if device and device.vendor in ("nvidia", "amd"):
        model = re.sub(r"[^a-z0-9]+", "-", device.model.lower())[:48].strip("-") or "gpu"
        taints |= {key: form.format(lower=model, count=count) for key, form in GPU_TAINTS.items()}
    return tuple(
        ParsedToleration(key, "Equal" if value else "Exists", value, "NoSchedule")
        for key, value in taints.items()
    )


def _predictable(spec: Json) -> bool:
    affinity = spec.get("affinity") or {}
    spreads = spec.get("topologySpreadConstraints") or ()
    volumes = spec.get("volumes") or ()
    containers = [*(spec.get("containers") or ()), *(spec.get("initContainers") or ())]
    ports = [port for container in containers for port in container.get("ports") or ()]
    return not (
        affinity.get("podAffinity")
        or affinity.get("podAntiAffinity")
        or any(spread.get("whenUnsatisfiable") != "ScheduleAnyway" for spread in spreads)
        or any(volume.get("persistentVolumeClaim") or volume.get("ephemeral") for volume in volumes)
        or any(port.get("hostPort") or spec.get("hostNetwork") for port in ports)
        or spec.get("resourceClaims")
    )
