"""Whether a job fits a cluster's nodes now, later or never."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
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
    groups = capacity.node_groups.groups(requirements)
    present = [
        Room(group, model, len(group) * pods)
        for group in groups
        for model, pods in group[0].pods_by_model(requirements).items()
    ]
    gang = choose_gang(present, count)
    if pods_in(gang) == count:
        enough = {
            model
            for model in {room.model for room in present}
            if sum(room.pods for room in present if room.model == model) >= count
        }
        able = [(room.where, room.pods) for room in present if room.model in enough and room.pods]
        return FitResult("later", *explain.wait(capacity, requirements, count, able))

    absent = capacity.node_groups.read(also)
    added = _room_added_by(absent, capacity, requirements, count)
    possible = pods_in(choose_gang(present + added, count))
    examples = [group[0] for group in groups]
    if possible == count:
        if changed := [name for room in added if capacity.has_node(name := room.where[0].name)]:
            lack = explain.never(examples, requirements, count, pods_in(gang))
            message = f"node {min(changed)} could run it a while ago, but for now {lack}"
            return FitResult("later", Reason.NODES_UNAVAILABLE, message)
        message = "the nodes that it needs are not in the cluster now"
        return FitResult("later", Reason.NODES_ABSENT, message)
    if not groups and all(node.name for node in absent):
        return FitResult("later", Reason.NO_NODES, "the cluster has no nodes")
    message = explain.never(examples + absent, requirements, count, possible)
    return FitResult("never", Reason.NEVER_FITS, message)


def _room_added_by(
    absent: Sequence[NodeInfo], capacity: Capacity, requirements: PodRequirements, count: int
) -> list[Room[list[NodeInfo]]]:
    """Several versions of one node count as the best of them, less what it offers now."""
    added: defaultdict[str, Counter[str | None]] = defaultdict(Counter)
    for node in absent:
        pods = +node.pods_by_model(requirements)
        if not node.name:
            pods = Counter(dict.fromkeys(pods, count))
        elif pods and (present := capacity.info(node.name)):
            pods -= present.pods_by_model(requirements)
        added[node.name] |= pods
    nodes = {node.name: node for node in absent}
    return [
        Room([nodes[name]], model, pods) for name in added for model, pods in added[name].items()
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
