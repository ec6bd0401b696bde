"""Whether a job fits a cluster now, later or never."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from broker.types import Json
from workers.accelerators.offers import Device, preference, right_size
from workers.placement import explain
from workers.placement.capacity import Capacity
from workers.placement.nodes import NodeInfo
from workers.placement.requirements import PodRequirements


@dataclass(frozen=True, slots=True)
class Verdict:
    fit: Literal["now", "later", "never"]
    reason: str
    message: str


def judge(
    capacity: Capacity, requirements: PodRequirements, count: int = 1, *, also: Iterable[Json] = ()
) -> Verdict:
    """`also` holds manifests of absent nodes, which count against `never`.

    One with a name is one node. One without is a shape, of which there can be any number.
    """
    if slots := capacity.place(requirements, count):
        return Verdict("now", "Fits", explain.room(slots))

    groups = capacity.node_groups.groups(requirements)
    able = [
        (group, pods) for group in groups if (pods := group[0].pods_by_model(requirements)).total()
    ]
    # All of a job's pods get one model, so each model is counted alone.
    by_model = Counter[str | None]()
    for group, pods in able:
        by_model.update({model: len(group) * each for model, each in pods.items()})
    if enough := [model for model, pods in by_model.items() if pods >= count]:
        usable = [(group, n) for group, pods in able if (n := max(pods[m] for m in enough))]
        return Verdict("later", *explain.wait(capacity, requirements, count, usable))

    absent = capacity.node_groups.read(also)
    # Several versions of one node count as the best of them.
    added: defaultdict[str, Counter[str | None]] = defaultdict(Counter)
    for info in absent:
        added[info.name] |= _adds(capacity, info, requirements, count)
    present = max(by_model.values(), default=0)
    for pods in added.values():
        by_model += pods
    possible = max(by_model.values(), default=0)
    changed = [name for name, pods in added.items() if pods and capacity.has_node(name)]
    if possible >= count and changed:
        lack = explain.never([group[0] for group in groups], requirements, count, present)
        message = f"node {min(changed)} could run it a while ago, but for now {lack}"
        return Verdict("later", "NodesUnavailable", message)
    if possible >= count:
        return Verdict("later", "NodesAbsent", "the nodes that it needs are not in the cluster now")
    if not groups and all(info.name for info in absent):
        return Verdict("later", "NoNodes", "the cluster has no nodes")
    infos = [group[0] for group in groups] + absent
    return Verdict("never", "NeverFits", explain.never(infos, requirements, count, possible))


def _adds(
    capacity: Capacity, info: NodeInfo, requirements: PodRequirements, count: int
) -> Counter[str | None]:
    """How many more pods would fit with an absent info, counting no node twice."""
    pods = +info.pods_by_model(requirements)
    if not info.name:
        return Counter(dict.fromkeys(pods, count))
    present = capacity.info(info.name) if pods else None
    return pods - present.pods_by_model(requirements) if present else pods


def device_for(
    capacity: Capacity, requirements: PodRequirements, also: Iterable[Json] = ()
) -> Device:
    """The device for a pod that is not pinned to a node. The requirements must name an accelerator."""
    accelerator = requirements.accelerator
    if accelerator is None:
        raise ValueError("the requirements asks for no accelerator")
    if (slots := capacity.place(requirements)) and slots[0].device:
        return slots[0].device
    ranked = [
        (not info.could_run(requirements), preference(accelerator, offer), offer)
        for info in _machines(capacity, requirements, also)
        for offer in info.matches(requirements)
        # Another size of TPU host has another topology, so its labels would mislead.
        if offer and (offer.vendor != "google" or right_size(accelerator, offer))
    ]
    return min(ranked)[2].device(accelerator.units) if ranked else accelerator.guess()


def _machines(
    capacity: Capacity, requirements: PodRequirements, also: Iterable[Json]
) -> list[NodeInfo]:
    return [
        group[0] for group in capacity.node_groups.groups(requirements)
    ] + capacity.node_groups.read(also)
