"""Taints, tolerations, node selectors and required node affinity, as the scheduler reads them."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from broker.types import Json

# Stands for the field metadata.name among label keys. No label can have this key.
NODE_NAME = "node name"

# Taints that Kubernetes, autoscalers and start-up agents put on and take off by themselves.
_TEMPORARY = re.compile(
    r"node\.(cloudprovider\.)?kubernetes\.io/.*|.*\.cluster-autoscaler\.kubernetes\.io/.*"
    r"|ToBeDeletedByClusterAutoscaler|DeletionCandidateOfClusterAutoscaler"
    r"|karpenter\.sh/(disrupted|disruption|unregistered)|.*/agent-not-ready"
    r"|cloud\.google\.com/impending-node-termination|aws-node-termination-handler/.*"
)


class Taint(NamedTuple):
    """A node's taint. A `temporary` one is known to be taken off again by itself."""

    key: str
    value: str
    effect: str
    temporary: bool

    @classmethod
    def of(cls, taint: Json) -> "Taint":
        key = taint.get("key") or ""
        temporary = _TEMPORARY.fullmatch(key) is not None
        return cls(key, taint.get("value") or "", taint.get("effect") or "", temporary)

    @property
    def blocks(self) -> bool:
        return self.effect != "PreferNoSchedule"

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


class ParsedToleration(NamedTuple):
    """A pod's toleration of taints."""

    key: str
    operator: str
    value: str
    effect: str

    @classmethod
    def of(cls, toleration: Json) -> "ParsedToleration":
        return cls(*(str(toleration.get(name) or "") for name in cls._fields))

    def covers(self, taint: Taint) -> bool:
        if self is ANY_LASTING_TAINT:
            return not taint.temporary
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and (self.operator == "Exists" or self.value == taint.value)
        )


ANY_LASTING_TAINT = ParsedToleration("", "any lasting taint", "", "")
"""Stands for tolerations that the pod may yet be given. It is never written into a pod."""


class LabelRequirement(NamedTuple):
    """One expression of a node selector or of node affinity."""

    key: str
    operator: str
    values: tuple[str, ...]

    def holds(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None and len(self.values) == 1:
                if not all(re.fullmatch(r"[-+]?[0-9]{1,19}", n) for n in (value, self.values[0])):
                    return False
                excess = int(value) - int(self.values[0])
                return excess > 0 if self.operator == "Gt" else excess < 0
        return False

    def __str__(self) -> str:
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        return f"{self.key} {self.operator} {','.join(self.values)}".rstrip()


class Rule(NamedTuple):
    """Holds if all the requirements of any one term hold."""

    terms: tuple[tuple[LabelRequirement, ...], ...]

    @classmethod
    def any_label(cls, labels: Iterable[tuple[str, str]]) -> "Rule":
        return cls(tuple((LabelRequirement(key, "In", (value,)),) for key, value in labels))

    def holds(self, labels: Mapping[str, str]) -> bool:
        return any(all(each.holds(labels) for each in term) for term in self.terms)

    def __str__(self) -> str:
        either = " or ".join(" and ".join(map(str, term)) for term in self.terms)
        return either or "an empty node affinity"


def rules_of(spec: Json) -> tuple[Rule, ...]:
    """All that a pod requires of its node's labels and name."""
    selector = dict(spec.get("nodeSelector") or {})
    if spec.get("nodeName"):
        selector[NODE_NAME] = spec["nodeName"]
    rules = [Rule.any_label([(key, str(value))]) for key, value in sorted(selector.items())]
    if (affinity := _required_affinity(spec)) is not None:
        rules.append(affinity)
    return tuple(rules)


def pinned_node(spec: Json) -> str | None:
    """The one node that the pod's required affinity leaves it, if it names one."""
    affinity = _required_affinity(spec)
    pins = {_pin(term) for term in affinity.terms} if affinity else set()
    return pins.pop() if len(pins) == 1 else None


def _pin(term: tuple[LabelRequirement, ...]) -> str | None:
    for key, operator, values in term:
        if key == NODE_NAME and operator == "In" and len(values) == 1:
            return values[0]
    return None


def _required_affinity(spec: Json) -> Rule | None:
    node_affinity = (spec.get("affinity") or {}).get("nodeAffinity") or {}
    required = node_affinity.get("requiredDuringSchedulingIgnoredDuringExecution")
    if required is None:
        return None
    terms = (_term(term) for term in required.get("nodeSelectorTerms") or ())
    return Rule(tuple(term for term in terms if term))  # an empty term matches no node


def _term(term: Json) -> tuple[LabelRequirement, ...]:
    return tuple(
        LabelRequirement(
            NODE_NAME if kind == "matchFields" else each.get("key", ""),
            each.get("operator", ""),
            tuple(map(str, each.get("values") or ())),
        )
        for kind in ("matchExpressions", "matchFields")
        for each in term.get(kind) or ()
    )
