"""Keeping room for a job that smaller ones would otherwise pass for ever."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

from workers.accelerators.offers import Offer
from workers.placement.capacity import Capacity, Slot
from workers.placement.explain import distance
from workers.placement.node_index import Choice
from workers.placement.nodes import Node
from workers.placement.requirements import Demand
from workers.queueing.fair_queue import Ticket


@dataclass(frozen=True, eq=False)
class Reservation:
    """Only what the job needs is kept: others may use the rest of its nodes."""

    line: str
    owner: str
    ticket: Ticket
    demand: Demand
    slots: Sequence[Slot]
    made_at: float

    @property
    def nodes(self) -> list[str]:
        return sorted({slot.node for slot in self.slots})

    @property
    def model(self) -> str | None:
        return device.model if (device := self.slots[0].device) else None

    def notice(self) -> str:
        first, *more = self.nodes
        others = f" and {len(more)} more" if more else ""
        return f"room on {first}{others} is reserved for the next job of this shape"

    def binds(self, owner: str, ticket: Ticket) -> bool:
        """All jobs keep off, but for the job itself and those that its owner puts first."""
        return owner != self.owner or ticket > self.ticket


class Fences:
    """Counts reserved room as taken, for as long as jobs that it binds are being placed."""

    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        self._up: list[Reservation] = []

    def around(self, reservations: Mapping[str, Reservation], owner: str, ticket: Ticket) -> None:
        if reservations or self._up:
            self._put_up([each for each in reservations.values() if each.binds(owner, ticket)])

    def lift(self) -> None:
        self._put_up([])

    def _put_up(self, reservations: list[Reservation]) -> None:
        if reservations == self._up:
            return
        for each in self._up:
            if each not in reservations:
                for rank in range(len(each.slots)):
                    self._capacity.release(f"reserved/{each.line}/{rank}")
        for each in reservations:
            if each not in self._up:
                for rank, slot in enumerate(each.slots):
                    self._capacity.hold(f"reserved/{each.line}/{rank}", slot, each.demand)
        self._up = reservations


_Ranked = tuple[tuple[float, ...], Choice]


@dataclass(frozen=True)
class Search:
    """Nodes that are `taken` are left alone. One of the job's `own` yields only to a nearer one."""

    capacity: Capacity
    demand: Demand
    taken: Set[str]
    own: Set[str]

    def nearest(self, models: Sequence[str | None], count: int, spare: int) -> list[Slot]:
        """Slots of one model for `count` pods and up to `spare` more, or none."""
        found = (self._ranked(model, count, spare) for model in models)
        enough = [each for each in found if len(each) >= count]
        # A gang starts when its farthest node is free.
        best = min(enough, key=lambda each: each[count - 1][0], default=[])
        return [Slot.of(choice, self.demand) for _, choice in best]

    def _ranked(self, model: str | None, count: int, spare: int) -> list[_Ranked]:
        demand, pods = self.demand, Counter[Node]()

        def usable(node: Node, offer: Offer | None) -> bool:
            # A spare is of use only on another node.
            most = node.machine.holds_when_empty(demand, offer) if len(found) < count else 1
            return pods[node] < most and node.machine.name not in self.taken

        def rank(choice: Choice) -> _Ranked:
            far = distance(demand, choice, pods[choice.node] + 1)
            return (*far, choice.node.machine.name not in self.own), choice

        own = list(self.capacity.choices_on(self.own, demand))
        found: list[_Ranked] = []
        while len(found) < count + spare:
            choices = [each for each in own if each.model == model and usable(*each)]
            choices += self.capacity.roomiest(demand, usable, {model})
            if not choices:
                break
            found.append(min(map(rank, choices), key=lambda each: each[0]))
            pods[found[-1][1].node] += 1
        return found
