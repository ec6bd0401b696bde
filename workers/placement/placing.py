"""Where a job's pods go, and whether the worker or kube-scheduler picks their nodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from broker.model.reasons import Reason
from broker.types import Json
from workers.accelerators.offers import Device
from workers.placement.affinity import Affinity, affinity_for
from workers.placement.capacity import Capacity, Slot
from workers.placement.constraints import NODE_NAME, LabelRequirement, Rule
from workers.placement.explain import NO_ACCELERATORS, unlabelled
from workers.placement.fit import FitResult, check_fit, device_for
from workers.placement.networks import Network
from workers.placement.nodes import NodeInfo
from workers.placement.requirements import PodRequirements

Visibility = Literal["all", "nodes", "nothing"]
"""What the worker may list beyond its own namespace."""

_SLICES_HIDDEN = "The worker may not list resourceslices, so it sees no GPU that DRA offers"


class Candidate(NamedTuple):
    """One of a job's options, by its index among them. With `kueue`, Kueue admits its pods."""

    option: int
    requirements: PodRequirements
    kueue: bool = False
    network: Network | None = None


def kept_to_models(
    capacity: Capacity, candidates: Sequence[Candidate], allows: Callable[[str, int], bool]
) -> list[Candidate]:
    """Narrows each option to the models for which `allows(model, GPUs of one pod)`."""
    kept = []
    for candidate in candidates:
        requirements = candidate.requirements
        if not (wanted := requirements.accelerator):
            kept.append(candidate)
            continue
        models = [each for each in capacity.models(requirements) if each] or [wanted.label]
        if allowed := [model for model in models if allows(model, wanted.units)]:
            narrowed = requirements if allowed == models else requirements.kept_to(allowed)
            kept.append(candidate._replace(requirements=narrowed))
    return kept


def keeping_off(candidate: Candidate, nodes: Sequence[str]) -> Candidate:
    rule = Rule(((LabelRequirement(NODE_NAME, "NotIn", tuple(nodes)),),))
    requirements = candidate.requirements
    return candidate._replace(requirements=replace(requirements, rules=(*requirements.rules, rule)))


@dataclass(frozen=True)
class ClusterState:
    """A cluster, as far as it is known."""

    capacity: Capacity
    visibility: Visibility = "all"
    autoscaler: bool = False
    node_shapes: Sequence[Json] = ()
    seen_lately: Sequence[Json] = ()
    slices_hidden: bool = False
    """The worker may not list ResourceSlices."""

    @property
    def possible_nodes(self) -> list[Json]:
        """Those that are not there now, but may come."""
        return [*self.node_shapes, *self.seen_lately]

    def could_run(self, requirements: PodRequirements, count: int) -> bool:
        return _fit_of(self, requirements, count).fit != "never"

    def can_grow_for(self, requirements: PodRequirements) -> bool:
        shapes = self.node_shapes
        return (
            self.autoscaler
            and (not shapes or any(NodeInfo.of(s).could_run(requirements) for s in shapes))
            and self.knows_level_of(requirements)
        )

    def knows_level_of(self, requirements: PodRequirements) -> bool:
        """Whether unpinned pods could be held to the level that their job requires."""
        return not requirements.within or bool(self.affinity(requirements).required)

    def affinity(self, requirements: PodRequirements, slots: Sequence[Slot] = ()) -> Affinity:
        return affinity_for(self.capacity, requirements, slots, self.possible_nodes)


@dataclass(frozen=True)
class Placement:
    """Where one attempt goes. `slots` is the room that its pods should take, if that is known."""

    candidate: Candidate
    devices: list[Device | None]
    slots: Sequence[Slot] = ()
    pinned: bool = False
    affinity: Affinity | None = None

    @property
    def gpus(self) -> int:
        return sum(device.count for device in self.devices if device)


def place_job(
    cluster: ClusterState,
    candidates: Sequence[Candidate],
    count: int,
    *,
    may_pin: bool = True,
    may_leave_unpinned: bool = True,
    may_ask_autoscaler: bool = True,
) -> Placement | None:
    """The first option that has room now, or else the first whose unpinned pods may wait for it."""
    for candidate in candidates:
        sees_all = cluster.visibility == "all" and candidate.requirements.predictable
        pinned = may_pin and sees_all and not candidate.kueue
        if (pinned or may_leave_unpinned) and (
            slots := cluster.capacity.place(candidate.requirements, count)
        ):
            pinned = pinned and cluster.capacity.is_countable(slots)
            if pinned or may_leave_unpinned:
                devices, loose = [slot.device for slot in slots], count > 1 and not pinned
                affinity = cluster.affinity(candidate.requirements, slots) if loose else None
                return Placement(candidate, devices, slots, pinned, affinity)
    for candidate in candidates if may_leave_unpinned else ():
        requirements = candidate.requirements
        others_decide = cluster.visibility == "nothing" or candidate.kueue
        if (may_ask_autoscaler and cluster.can_grow_for(requirements)) or (
            others_decide and cluster.could_run(requirements, count)
        ):
            device = device_for(cluster.capacity, requirements, cluster.possible_nodes)
            affinity = cluster.affinity(requirements) if count > 1 else None
            return Placement(candidate, [device] * count, affinity=affinity)
    return None


def fit_of(cluster: ClusterState, candidates: Sequence[Candidate], count: int) -> FitResult:
    """The most hopeful of the options' results."""
    results = []
    for candidate in candidates:
        result = _fit_of(cluster, candidate.requirements, count)
        if result.fit == "now":
            problem = candidate.network and candidate.network.problem
            return result._replace(message=f"{result.message}; {problem}") if problem else result
        results.append(result)
    best = min(results, key=lambda each: ("later", "unknown", "never").index(each.fit))
    messages = dict.fromkeys(each.message for each in results if each.fit == best.fit)
    return best._replace(message="; ".join(list(messages)[:4]))


def _fit_of(cluster: ClusterState, requirements: PodRequirements, count: int) -> FitResult:
    if cluster.visibility == "nothing" and not cluster.knows_level_of(requirements):
        return FitResult("never", Reason.NEVER_FITS, unlabelled(requirements))
    if cluster.visibility == "nothing":
        return FitResult("unknown", Reason.CAPACITY_UNKNOWN, "the worker may not list nodes")
    result = check_fit(cluster.capacity, requirements, count, also=cluster.possible_nodes)
    if result.fit == "now" and cluster.visibility == "nodes":
        message = "a node is large enough, but the worker may not list the pods on it"
        return FitResult("unknown", Reason.CAPACITY_UNKNOWN, message)
    if result.fit == "now" and not requirements.predictable:
        message = "there is room, but kube-scheduler also weighs volumes, ports or other pods"
        return FitResult("unknown", Reason.CAPACITY_UNKNOWN, message)
    capacity = cluster.capacity
    if result.fit == "now" and not capacity.is_countable(capacity.place(requirements, count) or ()):
        message = "there may be room, but the node's devices overlap or are shared"
        return FitResult("unknown", Reason.CAPACITY_UNKNOWN, message)
    if cluster.slices_hidden and requirements.accelerator and _finds_no_gpus(result):
        result = result._replace(message=f"{result.message}. {_SLICES_HIDDEN}")
    if result.fit != "now" and cluster.can_grow_for(requirements):
        return FitResult(
            "later", Reason.PROVISIONING, f"{result.message}; the autoscaler may add a node"
        )
    return result


def _finds_no_gpus(result: FitResult) -> bool:
    return result.reason == Reason.GPUS_WITHDRAWN or result.message.endswith(NO_ACCELERATORS)
