"""Keeping room for a job that smaller ones would otherwise pass for ever."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from operator import attrgetter

from workers.placement.capacity import Capacity, Slot
from workers.placement.domains import in_nearest_domains
from workers.placement.explain import distance
from workers.placement.gang import Room, by_rank, choose_gang
from workers.placement.holds import Hold, Holds
from workers.placement.node_index import NodeMatch
from workers.placement.placing import Candidate, ClusterState
from workers.placement.requirements import PodRequirements
from workers.queueing.owner_queue import SortKey, WaitingLine
from workers.queueing.teams import Rank


@dataclass(frozen=True, eq=False)
class Reservation:
    """Room kept for the first job of a line. Others may use the rest of its nodes."""

    line: str
    owner: str
    sort_key: SortKey
    requirements: PodRequirements
    slots: Sequence[Slot]
    made_at: float
    rank: Rank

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

    def binds(self, owner: str, sort_key: SortKey, rank: Rank) -> bool:
        """Free of it are the job itself, those that its owner puts first, and better ranks."""
        return rank >= self.rank and (owner != self.owner or sort_key > self.sort_key)


class ReservedHolds:
    """Holds reserved room for as long as the jobs that must keep off it are being placed."""

    def __init__(self, holds: Holds) -> None:
        self._holds = holds
        self._held: dict[Reservation, Hold] = {}

    def apply(
        self, reservations: Mapping[str, Reservation], owner: str, key: SortKey, rank: Rank
    ) -> None:
        """Holds just the reservations that bind this job."""
        if reservations or self._held:
            self._hold_only(
                [each for each in reservations.values() if each.binds(owner, key, rank)]
            )

    def release(self) -> None:
        self._hold_only([])

    def _hold_only(self, reservations: Sequence[Reservation]) -> None:
        for each in self._held.keys() - reservations:
            self._holds.release(self._held.pop(each))
        for each in reservations:
            if each not in self._held:
                self._held[each] = self._holds.add(each.slots, each.requirements)


@dataclass(frozen=True)
class _Search:
    """Nodes that are `taken` are left alone. One of the job's `own` yields only to a nearer one."""

    capacity: Capacity
    requirements: PodRequirements
    taken: Set[str]
    own: Set[str]

    def nearest(self, models: Sequence[str | None], count: int, spare: int) -> list[Slot]:
        """Slots of one model for `count` pods and up to `spare` more, or none."""
        rooms = sorted(self._rooms(models, count + spare), key=attrgetter("cost"))
        chosen = by_rank(choose_gang(rooms, count))
        if len(chosen) < count:
            return []
        # A spare is of use only on another node.
        others = (r.where for r in rooms if r.model == chosen[0].model and r.where not in chosen)
        spares = list(dict.fromkeys(others))[:spare] if spare else []
        return [Slot.of(match, self.requirements) for match in (*chosen, *spares)]

    def _rooms(self, models: Sequence[str | None], most: int) -> Iterator[Room[NodeMatch]]:
        """One for each pod that a node could hold, which costs how far it is from being free."""
        capacity, requirements = self.capacity, self.requirements
        roomiest = capacity.roomiest(requirements, most + len(self.taken))
        for match in dict.fromkeys([*capacity.matches_on(self.own, requirements), *roomiest]):
            node = match.node.info
            if match.model in models and node.name not in self.taken:
                for pods in range(min(node.holds_when_empty(requirements, match.offer), most)):
                    cost = (*distance(requirements, match, pods + 1), node.name not in self.own)
                    yield Room(match, match.model, 1, cost)


# Choosing nodes costs far more than finding that a line has no room, so it is rationed.
_REVIEW_SECONDS = 5.0
_RETRY_SECONDS = 60.0
_MAX_SEARCHES = 4
_SEARCH_PAUSE_SECONDS = 0.5
# Each time this many `reserve_after` pass, one more node is kept, in case the others stay busy.
_WIDEN_AFTER = 4
_MAX_SPARES = 4


class ReservationTable:
    """The reservations, by line. It outlasts the cycles."""

    def __init__(self) -> None:
        self.by_line: dict[str, Reservation] = {}
        self.next_search: dict[str, float] = {}
        self.owed: dict[str | None, str] = {}
        """Whose turn it is for each model, where their reservation is in another context."""

    def forget(self, line: str) -> None:
        if self.by_line.pop(line, None):
            self.next_search.pop(line, None)

    def prune(self, now: float, stands: Callable[[Reservation], bool]) -> None:
        self.next_search = {line: at for line, at in self.next_search.items() if at > now}
        for each in list(self.by_line.values()):
            if not stands(each):
                self.forget(each.line)


class Reserver:
    """Makes reservations during one cycle, for the overdue lines that find no room."""

    def __init__(
        self,
        table: ReservationTable,
        holds: Holds,
        cluster: ClusterState,
        now: float,
        after: float | None,
        elsewhere: Set[str],
    ) -> None:
        self.holds = ReservedHolds(holds)
        self.look_again: float | None = None
        self._table = table
        self._cluster = cluster
        self._now = now
        self._after = after
        self._elsewhere = elsewhere
        self._searches = _MAX_SEARCHES
        self._models: dict[Hashable, list[str | None]] = {}

    def reserve(self, line: WaitingLine, candidates: Sequence[Candidate], rank: Rank) -> None:
        """Makes the line's reservation, or moves it to nodes that have come nearer to free."""
        cluster, sort_key = self._cluster, line.head.sort_keys[0]
        if line.id in self._elsewhere:
            for requirements in (each.requirements for each in candidates):
                if cluster.could_run(requirements, line.count):
                    for model in self._models_for(requirements):
                        self._table.owed.setdefault(model, line.owner)
            return
        if line.id in self._table.next_search:
            return
        others = [each for each in self._table.by_line.values() if each.line != line.id]
        ahead = [each for each in others if each.binds(line.owner, sort_key, rank)]
        options = [
            (each.requirements, models)
            for each in candidates
            if each.requirements.predictable
            and not each.kueue
            and (models := self._open_models(line, each.requirements, ahead))
        ]
        if not options or cluster.visibility != "all":
            return
        if not self._searches:
            self.look_again = self._now + _SEARCH_PAUSE_SECONDS
            return
        self._searches -= 1
        self.holds.release()
        found = self._search(line, options, ahead, rank)
        self._table.next_search[line.id] = self._now + (
            _REVIEW_SECONDS if found else _RETRY_SECONDS
        )
        if found:
            self._table.by_line[line.id] = found
            for each in others:
                if each.model == found.model:  # of a worse rank, or that its owner puts later
                    self._table.forget(each.line)

    def _open_models(
        self, line: WaitingLine, requirements: PodRequirements, ahead: Sequence[Reservation]
    ) -> list[str | None]:
        """One job at a time for each model: more leave GPUs idle, and all wait the longer."""
        closed = {each.model for each in ahead}
        if line.id not in self._table.by_line:
            owed = self._table.owed.items()
            closed.update(model for model, owner in owed if owner != line.owner)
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
        rank: Rank,
    ) -> Reservation | None:
        now, own = self._now, self._table.by_line.pop(line.id, None)
        sort_key, made_at = (own.sort_key, own.made_at) if own else (line.head.sort_keys[0], now)
        spare = min(_MAX_SPARES, int((now - made_at) / (_WIDEN_AFTER * (self._after or 0.001))))
        taken = {node for each in ahead for node in each.nodes}
        capacity, kept = self._cluster.capacity, set(own.nodes if own else ())
        for requirements, models in options:
            for inside in in_nearest_domains(capacity, requirements, line.count, preferred=kept):
                if slots := _Search(capacity, inside, taken, kept).nearest(
                    models, line.count, spare
                ):
                    return Reservation(
                        line.id, line.owner, sort_key, requirements, slots, made_at, rank
                    )
        return None
