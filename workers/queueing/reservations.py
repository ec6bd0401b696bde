"""Keeping room for a job that smaller ones would otherwise pass for ever."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from dataclasses import dataclass

from workers.accelerators.offers import AcceleratorOffer
from workers.placement.capacity import Capacity, Slot
from workers.placement.explain import distance
from workers.placement.node_index import NodeMatch
from workers.placement.nodes import Node
from workers.placement.placing import Candidate, ClusterState
from workers.placement.requirements import PodRequirements
from workers.queueing.fair_queue import SortKey, WaitingLine


@dataclass(frozen=True, eq=False)
class Reservation:
    """Only what the job needs is kept: others may use the rest of its nodes."""

    line: str
    owner: str
    sort_key: SortKey
    requirements: PodRequirements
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

    def binds(self, owner: str, sort_key: SortKey) -> bool:
        """All jobs keep off, but for the job itself and those that its owner puts first."""
        return owner != self.owner or sort_key > self.sort_key


class ReservedHolds:
    """Counts reserved room as taken, for as long as jobs that it binds are being placed."""

    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        self._up: list[Reservation] = []

    def around(
        self, reservations: Mapping[str, Reservation], owner: str, sort_key: SortKey
    ) -> None:
        if reservations or self._up:
            self._put_up([each for each in reservations.values() if each.binds(owner, sort_key)])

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
                    self._capacity.hold(f"reserved/{each.line}/{rank}", slot, each.requirements)
        self._up = reservations


_Ranked = tuple[tuple[float, ...], NodeMatch]


@dataclass(frozen=True)
class Search:
    """Nodes that are `taken` are left alone. One of the job's `own` yields only to a nearer one."""

    capacity: Capacity
    requirements: PodRequirements
    taken: Set[str]
    own: Set[str]

    def nearest(self, models: Sequence[str | None], count: int, spare: int) -> list[Slot]:
        """Slots of one model for `count` pods and up to `spare` more, or none."""
        found = (self._ranked(model, count, spare) for model in models)
        enough = [each for each in found if len(each) >= count]
        # A gang starts when its farthest node is free.
        best = min(enough, key=lambda each: each[count - 1][0], default=[])
        return [Slot.of(choice, self.requirements) for _, choice in best]

    def _ranked(self, model: str | None, count: int, spare: int) -> list[_Ranked]:
        requirements, pods = self.requirements, Counter[Node]()

        def usable(node: Node, offer: AcceleratorOffer | None) -> bool:
            # A spare is of use only on another node.
            most = node.info.holds_when_empty(requirements, offer) if len(found) < count else 1
            return pods[node] < most and node.info.name not in self.taken

        def rank(choice: NodeMatch) -> _Ranked:
            far = distance(requirements, choice, pods[choice.node] + 1)
            return (*far, choice.node.info.name not in self.own), choice

        own = list(self.capacity.choices_on(self.own, requirements))
        found: list[_Ranked] = []
        while len(found) < count + spare:
            choices = [each for each in own if each.model == model and usable(*each)]
            choices += self.capacity.roomiest(requirements, usable, {model})
            if not choices:
                break
            found.append(min(map(rank, choices), key=lambda each: each[0]))
            pods[found[-1][1].node] += 1
        return found


# Choosing nodes costs far more than finding that a line has no room, so it is rationed.
_REVIEW_SECONDS = 5.0
_RETRY_SECONDS = 60.0
_MAX_SEARCHES = 4
_SEARCH_PAUSE_SECONDS = 0.5
# Each time this many `reserve_after` pass, one more node is kept, in case the others stay busy.
_WIDEN_AFTER = 4
_MAX_SPARES = 4


class ReservationTable:
    """The reservations, by line. It outlasts the passes."""

    def __init__(self) -> None:
        self.held: dict[str, Reservation] = {}
        self.next_search: dict[str, float] = {}

    def forget(self, line: str) -> None:
        if self.held.pop(line, None):
            self.next_search.pop(line, None)

    def prune(self, now: float, stands: Callable[[Reservation], bool]) -> None:
        self.next_search = {line: at for line, at in self.next_search.items() if at > now}
        for each in list(self.held.values()):
            if not stands(each):
                self.forget(each.line)


class Reserver:
    """For one pass, which offers it the overdue lines that have no room, each in its turn."""

    def __init__(
        self,
        book: ReservationTable,
        cluster: ClusterState,
        now: float,
        after: float | None,
        elsewhere: Set[str],
    ) -> None:
        self.fences = ReservedHolds(cluster.capacity)
        self.look_again: float | None = None
        self._book = book
        self._cluster = cluster
        self._now = now
        self._after = after
        self._elsewhere = elsewhere
        self._searches = _MAX_SEARCHES
        self._models: dict[Hashable, list[str | None]] = {}
        # Whose turn it is for each model, where their reservation is in another context.
        self._owed: dict[str | None, str] = {}

    def reserve(self, line: WaitingLine, candidates: Sequence[Candidate]) -> None:
        """Makes the line's reservation, or moves it to nodes that have come nearer to free."""
        cluster, sort_key = self._cluster, line.head.sort_keys[0]
        if line.id in self._elsewhere:
            for _, requirements, _ in candidates:
                if cluster.could_run(requirements, line.count):
                    for model in self._models_for(requirements):
                        self._owed.setdefault(model, line.owner)
            return
        if line.id in self._book.next_search:
            return
        others = [each for each in self._book.held.values() if each.line != line.id]
        ahead = [each for each in others if each.binds(line.owner, sort_key)]
        options = [
            (requirements, models)
            for _, requirements, queued in candidates
            if requirements.predictable
            and not queued
            and (models := self._open_models(line, requirements, ahead))
        ]
        if not options or cluster.visibility != "all":
            return
        if not self._searches:
            self.look_again = self._now + _SEARCH_PAUSE_SECONDS
            return
        self._searches -= 1
        self.fences.lift()
        found = self._search(line, options, ahead)
        self._book.next_search[line.id] = self._now + (_REVIEW_SECONDS if found else _RETRY_SECONDS)
        if found:
            self._book.held[line.id] = found
            for each in others:
                if each.model == found.model:  # of a job that its owner puts later
                    self._book.forget(each.line)

    def _open_models(
        self, line: WaitingLine, requirements: PodRequirements, ahead: Sequence[Reservation]
    ) -> list[str | None]:
        """One job at a time for each model: more permissions GPUs idle, and all wait the longer."""
        closed = {each.model for each in ahead}
        if line.id not in self._book.held:
            closed.update(model for model, owner in self._owed.items() if owner != line.owner)
        return [model for model in self._models_for(requirements) if model not in closed]

    def _models_for(self, requirements: PodRequirements) -> list[str | None]:
        kind = (requirements.accelerator, requirements.tolerations, requirements.spot)
        if kind not in self._models:
            self._models[kind] = self._cluster.capacity.models(requirements)
        return self._models[kind]

    def _search(
        self,
        line: WaitingLine,
        options: Sequence[tuple[PodRequirements, list[str | None]]],
        ahead: Sequence[Reservation],
    ) -> Reservation | None:
        now, own = self._now, self._book.held.pop(line.id, None)
        sort_key, made_at = (own.sort_key, own.made_at) if own else (line.head.sort_keys[0], now)
        spare = min(_MAX_SPARES, int((now - made_at) / (_WIDEN_AFTER * (self._after or 0.001))))
        taken = {node for each in ahead for node in each.nodes}
        for requirements, models in options:
            search = Search(
                self._cluster.capacity, requirements, taken, set(own.nodes if own else ())
            )
            if slots := search.nearest(models, line.count, spare):
                return Reservation(line.id, line.owner, sort_key, requirements, slots, made_at)
        return None
