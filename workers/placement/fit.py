"""Whether a job fits a cluster now, later or never."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from broker.types import Json
from workers.accelerators.offers import Device, preference, right_size
from workers.placement import explain
from workers.placement.capacity import Capacity
from workers.placement.nodes import Machine
from workers.placement.requirements import Demand


@dataclass(frozen=True, slots=True)
class Verdict:
    fit: Literal["now", "later", "never"]
    reason: str
    message: str


def judge(
    capacity: Capacity, demand: Demand, count: int = 1, *, also: Iterable[Json] = ()
) -> Verdict:
    """`also` holds manifests of absent nodes, which count against `never`.

    One with a name is one node. One without is a shape, of which there can be any number.
    """
    if slots := capacity.place(demand, count):
        return Verdict("now", "Fits", explain.room(slots))

    groups = capacity.census.groups(demand)
    able = [(group, pods) for group in groups if (pods := group[0].pods_by_model(demand)).total()]
    # All of a job's pods get one model, so each model is counted alone.
    by_model = Counter[str | None]()
    for group, pods in able:
        by_model.update({model: len(group) * each for model, each in pods.items()})
    if enough := [model for model, pods in by_model.items() if pods >= count]:
        usable = [(group, n) for group, pods in able if (n := max(pods[m] for m in enough))]
        return Verdict("later", *explain.wait(capacity, demand, count, usable))

    absent = capacity.census.read(also)
    # Several versions of one node count as the best of them.
    added: defaultdict[str, Counter[str | None]] = defaultdict(Counter)
    for machine in absent:
        added[machine.name] |= _adds(capacity, machine, demand, count)
    present = max(by_model.values(), default=0)
    for pods in added.values():
        by_model += pods
    possible = max(by_model.values(), default=0)
    changed = [name for name, pods in added.items() if pods and capacity.has_node(name)]
    if possible >= count and changed:
        lack = explain.never([group[0] for group in groups], demand, count, present)
        message = f"node {min(changed)} could run it a while ago, but for now {lack}"
        return Verdict("later", "NodesUnavailable", message)
    if possible >= count:
        return Verdict("later", "NodesAbsent", "the nodes that it needs are not in the cluster now")
    if not groups and all(machine.name for machine in absent):
        return Verdict("later", "NoNodes", "the cluster has no nodes")
    machines = [group[0] for group in groups] + absent
    return Verdict("never", "NeverFits", explain.never(machines, demand, count, possible))


def _adds(capacity: Capacity, machine: Machine, demand: Demand, count: int) -> Counter[str | None]:
    """How many more pods would fit with an absent machine, counting no node twice."""
    pods = +machine.pods_by_model(demand)
    if not machine.name:
        return Counter(dict.fromkeys(pods, count))
    present = capacity.machine(machine.name) if pods else None
    return pods - present.pods_by_model(demand) if present else pods


def device_for(capacity: Capacity, demand: Demand, also: Iterable[Json] = ()) -> Device:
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


def _machines(capacity: Capacity, demand: Demand, also: Iterable[Json]) -> list[Machine]:
    return [group[0] for group in capacity.census.groups(demand)] + capacity.census.read(also)
