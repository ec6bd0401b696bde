"""Where a job's pods go, and whether the worker or kube-scheduler picks their nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from broker.types import Json
from workers.accelerators.offers import Device
from workers.placement.capacity import Capacity, Slot
from workers.placement.constraints import NODE_NAME, Requirement, Rule
from workers.placement.fit import device_for, judge
from workers.placement.nodes import Machine
from workers.placement.requirements import Demand

Sight = Literal["all", "nodes", "nothing"]
"""What the worker may list beyond its own namespace."""


class Candidate(NamedTuple):
    """One of a job's options, by its place among them. Kueue decides when a `queued` one starts."""

    option: int
    demand: Demand
    queued: bool = False


def keeping_off(candidate: Candidate, nodes: Sequence[str]) -> Candidate:
    rule = Rule(((Requirement(NODE_NAME, "NotIn", tuple(nodes)),),))
    demand = candidate.demand
    return candidate._replace(demand=replace(demand, rules=(*demand.rules, rule)))


@dataclass(frozen=True)
class Ground:
    """A cluster, as far as it is known."""

    capacity: Capacity
    sight: Sight = "all"
    autoscaler: bool = False
    node_shapes: Sequence[Json] = ()
    seen_lately: Sequence[Json] = ()

    @property
    def absent(self) -> list[Json]:
        return [*self.node_shapes, *self.seen_lately]

    def could_run(self, demand: Demand, count: int) -> bool:
        return _answer(self, demand, count).fit != "never"

    def can_grow_for(self, demand: Demand) -> bool:
        shapes = self.node_shapes
        return self.autoscaler and (
            not shapes or any(Machine.of(s).could_run(demand) for s in shapes)
        )


@dataclass(frozen=True)
class Plan:
    """`slots` is the room that the pods are expected to take, where that is known."""

    candidate: Candidate
    devices: list[Device | None]
    slots: Sequence[Slot] = ()
    pinned: bool = False

    @property
    def gpus(self) -> int:
        return sum(device.count for device in self.devices if device)


class Answer(NamedTuple):
    fit: Literal["now", "later", "unknown", "never"]
    reason: str
    message: str


def plan_for(
    ground: Ground,
    candidates: Sequence[Candidate],
    count: int,
    *,
    may_pin: bool = True,
    may_float: bool = True,
    may_grow: bool = True,
) -> Plan | None:
    """Room that is there now beats a more wanted option that may have to be waited for."""
    for candidate in candidates:
        demand = candidate.demand
        certain = may_pin and ground.sight == "all" and demand.predictable and not candidate.queued
        if (certain or may_float) and (slots := ground.capacity.place(demand, count)):
            return Plan(candidate, [slot.device for slot in slots], slots, certain)
    for candidate in candidates if may_float else ():
        demand = candidate.demand
        if (may_grow and ground.can_grow_for(demand)) or (
            (ground.sight == "nothing" or candidate.queued) and ground.could_run(demand, count)
        ):
            device = device_for(ground.capacity, demand, ground.absent) if demand.wish else None
            return Plan(candidate, [device] * count)
    return None


def answer_for(ground: Ground, candidates: Sequence[Candidate], count: int) -> Answer:
    """The most hopeful of the options' answers."""
    answers = [_answer(ground, candidate.demand, count) for candidate in candidates]
    best = min(answers, key=lambda each: ("now", "later", "unknown", "never").index(each.fit))
    if best.fit == "now":
        return best
    messages = dict.fromkeys(each.message for each in answers if each.fit == best.fit)
    return best._replace(message="; ".join(list(messages)[:4]))


def _answer(ground: Ground, demand: Demand, count: int) -> Answer:
    if ground.sight == "nothing":
        return Answer("unknown", "CapacityUnknown", "the worker may not list nodes")
    verdict = judge(ground.capacity, demand, count, also=ground.absent)
    if verdict.fit == "now" and ground.sight == "nodes":
        message = "a node is large enough, but the worker may not list the pods on it"
        return Answer("unknown", "CapacityUnknown", message)
    if verdict.fit == "now" and not demand.predictable:
        message = "there is room, but the scheduler also weighs volumes, ports or other pods"
        return Answer("unknown", "CapacityUnknown", message)
    if verdict.fit != "now" and ground.can_grow_for(demand):
        return Answer("later", "Provisioning", f"{verdict.message}; the autoscaler may add a node")
    return Answer(verdict.fit, verdict.reason, verdict.message)
