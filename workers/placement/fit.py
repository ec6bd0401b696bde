"""Whether a job fits a cluster's nodes now, later or never."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from broker.model.reasons import Reason
from broker.model.records import FitWord
from broker.types import Json
from workers.accelerators.offers import Device, preference, right_size
from workers.placement import explain
from workers.placement.capacity import Capacity
from workers.placement.gang import Room, choose_gang, pods_in
from workers.placement.nodes import NodeInfo
from workers.placement.requirements import PodRequirements


class FitResult(NamedTuple):
    """Whether a job can start in one context, and if not, why. Clients read it as an `Obstacle`."""

    fit: FitWord
    reason: str
    message: str


def check_fit(
    capacity: Capacity, requirements: PodRequirements, count: int = 1, *, also: Iterable[Json] = ()
) -> FitResult:
    """`also` holds manifests of nodes that are not there now, which count against `never`.

    One with a name is one node. One without is a kind of node, of which there can be any number.
    """
    if slots := capacity.place(requirements, count):
        return FitResult("now", Reason.FITS, explain.room(slots))
    present = _room_when_empty(capacity, requirements)
    gang = choose_gang(present, count)
    if pods_in(gang) == count:
        totals = Counter[Hashable]()
        for room in present:
            totals[room.model, room.domain] += room.pods
        able = [(r.where, r.pods) for r in present if r.pods and totals[r.model, r.domain] >= count]
        why = explain.wait_for_domain if requirements.within else explain.wait
        return FitResult("later", *why(capacity, requirements, count, able))

    absent = capacity.node_groups.read(also)
    added = _room_added_by(absent, capacity, requirements, count)
    most = choose_gang(present + added, count)
    examples = [group[0] for group in capacity.node_groups.groups(requirements)]
    if pods_in(most) == count:
        if changed := [name for room in added if capacity.has_node(name := room.where[0].name)]:
            lack = explain.never(examples, requirements, count, gang)
            message = f"node {min(changed)} could run it a while ago, but for now {lack}"
            return FitResult("later", Reason.NODES_UNAVAILABLE, message)
        message = "the nodes that it needs are not in the cluster now"
        return FitResult("later", Reason.NODES_ABSENT, message)
    if _awaits_first_node(capacity, requirements, absent):
        return FitResult("later", Reason.NO_NODES, "the cluster has no nodes")
    message = explain.never(examples + absent, requirements, count, most)
    return FitResult("never", Reason.NEVER_FITS, message)


def could_ever_fit(
    capacity: Capacity, requirements: PodRequirements, count: int, *, also: Iterable[Json] = ()
) -> bool:
    """Whether `check_fit` would not say `never`. It is far quicker, since it places no pods."""
    absent = capacity.node_groups.read(also)
    rooms = _room_when_empty(capacity, requirements)
    rooms += _room_added_by(absent, capacity, requirements, count)
    is_large_enough = pods_in(choose_gang(rooms, count)) == count
    return is_large_enough or _awaits_first_node(capacity, requirements, absent)


def _room_when_empty(
    capacity: Capacity, requirements: PodRequirements
) -> list[Room[list[NodeInfo]]]:
    return [
        Room(group, model, len(group) * pods, domain=domain)
        for group in capacity.node_groups.groups(requirements)
        if (domain := capacity.domain_of(group[0], requirements))
        for model, pods in group[0].pods_by_model(requirements).items()
    ]


def _awaits_first_node(
    capacity: Capacity, requirements: PodRequirements, absent: Sequence[NodeInfo]
) -> bool:
    return not capacity.node_groups.groups(requirements) and all(node.name for node in absent)


def _room_added_by(
    absent: Sequence[NodeInfo], capacity: Capacity, requirements: PodRequirements, count: int
) -> list[Room[list[NodeInfo]]]:
    """Several versions of one node count as the best of them, less what it offers now."""
    added: defaultdict[tuple[str, Hashable], Counter[str | None]] = defaultdict(Counter)
    for node in absent:
        pods, domain = +node.pods_by_model(requirements), capacity.domain_of(node, requirements)
        present = capacity.info(node.name) if pods else None
        if not node.name:
            pods = Counter(dict.fromkeys(pods, count))
        elif not domain:
            continue
        elif present and capacity.domain_of(present, requirements) is domain:
            pods -= present.pods_by_model(requirements)
        added[node.name, domain] |= pods
    nodes = {node.name: node for node in absent}
    return [
        Room([nodes[name]], model, pods, domain=domain)
        for (name, domain), by_model in added.items()
        for model, pods in by_model.items()
    ]


def device_for(
    capacity: Capacity, requirements: PodRequirements, also: Iterable[Json] = ()
) -> Device | None:
    """The device for an unpinned pod, or None if the pod asks for no accelerator."""
    if (wanted := requirements.accelerator) is None:
        return None
    if slots := capacity.place(requirements):
        return slots[0].device
    groups = capacity.node_groups
    ranked = [
        (not node.could_run(requirements), preference(wanted, offer), offer)
        for node in (*(group[0] for group in groups.groups(requirements)), *groups.read(also))
        for offer in node.matches(requirements)
        # Another size of TPU host has another topology, so its labels would mislead.
        if offer and (offer.vendor != "google" or right_size(wanted, offer))
    ]
    return min(ranked)[2].device(wanted.units) if ranked else wanted.guess()
