"""All that decides where a pod may run, as one hashable value."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeVar

from broker.model.accelerator import Accelerator
from broker.types import Json
from workers.accelerators.dra import needs_claim
from workers.accelerators.offers import RESOURCES, AcceleratorOffer, AcceleratorRequest, Device
from workers.placement.constraints import ParsedToleration, Rule, Taint, rules_of
from workers.placement.requests import Requests, plus, requests_of

_T = TypeVar("_T")

SPOT_LABELS = (
    ("cloud.google.com/gke-spot", "true"),
    ("cloud.google.com/gke-preemptible", "true"),
    ("karpenter.sh/capacity-type", "spot"),
    ("eks.amazonaws.com/capacityType", "SPOT"),
    ("kubernetes.azure.com/scalesetpriority", "spot"),
)
SPOT_RULE = Rule.any_label(SPOT_LABELS)
_SPOT_TAINTS = (
    "cloud.google.com/gke-spot",
    "cloud.google.com/gke-preemptible",
    "kubernetes.azure.com/scalesetpriority",
)


@dataclass(frozen=True, slots=True)
class PodRequirements:
    """What a pod needs of its node."""

    requests: Requests  # without the accelerator, whose resource depends on the node
    accelerator: AcceleratorRequest | None
    rules: tuple[Rule, ...]
    tolerations: frozenset[ParsedToleration]
    spot: bool
    predictable: bool  # False if kube-scheduler weighs something that the cache does not hold
    _hash: int = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        # Every waiting shape is looked up after every pod's end.
        parts = (self.requests, self.accelerator, self.rules, self.tolerations, self.predictable)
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

    def selects(self, labels: Mapping[str, str]) -> bool:
        return not self.rules or all(rule.holds(labels) for rule in self.rules)

    def untolerated(self, taints: Iterable[Taint], offer: AcceleratorOffer | None) -> list[Taint]:
        granted = _granted_keys(offer, self.spot)
        return [
            taint
            for taint in taints
            if not (taint.effect == "NoSchedule" and taint.key in granted)
            and not any(toleration.covers(taint) for toleration in self.tolerations)
        ]


_needs = lru_cache(maxsize=8192)(plus)


@lru_cache(maxsize=1024)
def _shared(value: _T) -> _T:
    """The options of many lines repeat these, so equal ones share one object."""
    return value


def requirements_of(
    pod_spec: Json, accelerator: Accelerator | None, *, spot: bool = False
) -> PodRequirements:
    """`pod_spec` lacks the accelerator's request, toleration and labels."""
    return PodRequirements(
        requests=requests_of(pod_spec),
        accelerator=AcceleratorRequest.of(accelerator) if accelerator else None,
        rules=_shared(rules_of(pod_spec) + ((SPOT_RULE,) if spot else ())),
        tolerations=_shared(frozenset(map(ParsedToleration.of, pod_spec.get("tolerations") or ()))),
        spot=spot,
        predictable=_predictable(pod_spec),
    )


def tolerations_for(device: Device | None, spot: bool = False) -> list[dict[str, str]]:
    """The tolerations that placement takes for granted, so the final pod must have them."""
    return [
        {"key": key, "operator": "Exists", "effect": "NoSchedule"}
        for key in _granted_keys(device, spot)
    ]


def _granted_keys(device: AcceleratorOffer | Device | None, spot: bool) -> tuple[str, ...]:
    # A node of slices carries the taint of the whole card.
    keys = tuple(dict.fromkeys((device.resource, RESOURCES[device.vendor]))) if device else ()
    keys = tuple(key for key in keys if not needs_claim(key))
    return keys + _SPOT_TAINTS if spot else keys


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
