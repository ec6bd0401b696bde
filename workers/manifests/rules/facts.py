"""What a worker knows of its cluster that changes the pods that it builds.

Amounts are whole numbers, as in placement: thousandths for CPU, and units for everything else.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple

from broker.model.quantities import parse_quantity
from broker.types import Json
from workers.placement.requests import amounts_of

CONTAINER, POD, CLAIM = "Container", "Pod", "PersistentVolumeClaim"
MIN, MAX, RATIO = "min", "max", "maxLimitRequestRatio"
DEFAULT_LIMIT, DEFAULT_REQUEST = "default", "defaultRequest"
DISK = "ephemeral-storage"

SecurityLevel = Literal["privileged", "baseline", "restricted"]


class RangeRule(NamedTuple):
    """One value of a LimitRange, in the LimitRange's own words. `source` is its name, if known."""

    kind: str
    field: str
    resource: str
    quantity: str
    source: str = ""

    @property
    def amount(self) -> int:
        return amounts_of({self.resource: self.quantity})[self.resource]

    @property
    def ratio(self) -> Fraction:
        return parse_quantity(self.quantity)

    def __str__(self) -> str:
        source = f"the LimitRange {self.source}" if self.source else "a LimitRange"
        return f"{source} has a {self.field} of {self.quantity} {self.resource} per {self.kind}"


class Scope(NamedTuple):
    """One condition on the pods that a ResourceQuota counts."""

    name: str
    operator: str = "Exists"
    values: tuple[str, ...] = ()


class QuotaRule(NamedTuple):
    """One total of a ResourceQuota, such as `limits.cpu`. Its `quantity` may be unknown."""

    key: str
    quantity: str | None
    source: str
    scopes: tuple[Scope, ...] = ()

    def __str__(self) -> str:
        if self.quantity is None:
            return f"the ResourceQuota {self.source} counts {self.key}"
        return f"the ResourceQuota {self.source} allows {self.quantity} {self.key} in all"


@dataclass(frozen=True)
class Mutations:
    """What admission adds to a pod, as seen on a probe that it admitted."""

    containers: tuple[Json, ...] = ()
    init_containers: tuple[Json, ...] = ()
    """Of each added container, only its name, resources and restart policy."""
    overhead: Json | None = None
    tolerations: tuple[Json, ...] = ()
    priority_class: str = ""
    assigns_user: bool = False
    fs_group: int | None = None
    """OpenShift takes the user and this group from the namespace's ranges, and refuses others."""
    kueue: bool = False
    """Kueue takes even the pods that name no queue."""


@dataclass(frozen=True)
class ClusterFacts:
    """The defaults stand for a plain cluster with an empty namespace."""

    nvidia_runtime: bool = False
    ranges: tuple[RangeRule, ...] = ()
    quotas: tuple[QuotaRule, ...] = ()
    security_level: SecurityLevel = "privileged"
    istio: bool = False
    """Istio adds its proxy as a plain container, unless the pod asks for a native sidecar."""
    mutations: Mutations = Mutations()

    def range_amounts(self, resource: str, field: str, *kinds: str) -> list[int]:
        return [each.amount for each in self.range_rules(resource, field, *kinds)]

    def range_rules(self, resource: str, field: str, *kinds: str) -> list[RangeRule]:
        return [
            each
            for each in self.ranges
            if (each.resource, each.field) == (resource, field) and each.kind in kinds
        ]


PLAIN = ClusterFacts()


def rules_of_ranges(limit_ranges: Iterable[Json]) -> tuple[RangeRule, ...]:
    return tuple(
        sorted(
            RangeRule(item["type"], field, resource, quantity, each["metadata"]["name"])
            for each in limit_ranges
            for item in (each.get("spec") or {}).get("limits") or ()
            for field in (MIN, MAX, RATIO, DEFAULT_LIMIT, DEFAULT_REQUEST)
            for resource, quantity in (item.get(field) or {}).items()
        )
    )


def rules_of_quotas(quotas: Iterable[Json]) -> tuple[QuotaRule, ...]:
    return tuple(sorted(rule for each in quotas for rule in _rules_of_quota(each)))


def _rules_of_quota(quota: Json) -> Iterator[QuotaRule]:
    spec = quota.get("spec") or {}
    scopes = [Scope(name) for name in spec.get("scopes") or ()]
    scopes += [
        Scope(each["scopeName"], each["operator"], tuple(each.get("values") or ()))
        for each in (spec.get("scopeSelector") or {}).get("matchExpressions") or ()
    ]
    for key, quantity in (spec.get("hard") or {}).items():
        yield QuotaRule(key, quantity, quota["metadata"]["name"], tuple(scopes))
