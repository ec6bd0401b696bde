"""Whether a job fits a cluster now, later or never."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from workers.placement import explain
from workers.placement.accelerators import Device, preference, right_size
from workers.placement.capacity import Capacity
from workers.placement.demand import Demand
from workers.placement.nodes import Machine
from workers.placement.requests import Manifest


@dataclass(frozen=True, slots=True)
class Verdict:
    fit: Literal["now", "later", "never"]
    reason: str
    message: str


def judge(
    capacity: Capacity, demand: Demand, count: int = 1, *, also: Iterable[Manifest] = ()
) -> Verdict:
    """`also` holds manifests of absent nodes, which count against `never`.

    One with a name is one node. One without is a shape, of which there can be any number.
    """
    if slots := capacity.place(demand, count):
        return Verdict("now", "Fits", explain.room(slots))

    groups = capacity.census.groups(demand)
    able = [(group, pods) for group in groups if (pods := group[0].could_run(demand))]
    possible = sum(len(group) * pods for group, pods in able)
    if possible >= count:
        return Verdict("later", *explain.wait(capacity, demand, count, able))

    absent = capacity.census.read(also)
    possible += sum(_adds(capacity, machine, demand, count) for machine in absent)
    if possible >= count:
        return Verdict("later", "NodesAbsent", "the nodes that it needs are not in the cluster now")
    if not groups and all(machine.name for machine in absent):
        return Verdict("later", "NoNodes", "the cluster has no nodes")
    machines = [group[0] for group in groups] + absent
    return Verdict("never", "NeverFits", explain.never(machines, demand, count, possible))


def _adds(capacity: Capacity, machine: Machine, demand: Demand, count: int) -> int:
    """How many more pods would fit with an absent machine, counting no node twice."""
    pods = machine.could_run(demand)
    if pods and not machine.name:
        return count
    present = capacity.machine(machine.name) if pods else None
    return max(0, pods - present.could_run(demand)) if present else pods


def device_for(capacity: Capacity, demand: Demand, also: Iterable[Manifest] = ()) -> Device:
    """The device for a pod that is not pinned to a node. The demand must name an accelerator."""
    wish = demand.wish
    if wish is None:
        raise ValueError("the demand asks for no accelerator")
    if (slots := capacity.place(demand)) and slots[0].device:
        return slots[0].device
    ranked = [
        (not machine.could_run(demand), preference(wish, offer), offer)
        for machine in _machines(capacity, demand, also)
        for offer in machine.matches(demand)
        # Another size of TPU host has another topology, so its labels would mislead.
        if offer and (offer.vendor != "google" or right_size(wish, offer))
    ]
    return min(ranked)[2].device(wish.units) if ranked else wish.guess()


def _machines(capacity: Capacity, demand: Demand, also: Iterable[Manifest]) -> list[Machine]:
    return [group[0] for group in capacity.census.groups(demand)] + capacity.census.read(also)
