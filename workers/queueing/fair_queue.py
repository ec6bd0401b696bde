"""Whose job goes next."""

import heapq
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Generic, NamedTuple, Protocol

from workers.queueing.owner_queue import HasRoom, LineT, Scan, SortKey
from workers.queueing.shares import Shares


class OwnerTurn(Generic[LineT]):
    """One owner's jobs with GPUs, or those without, in the order in which a cycle tries them.

    The owner may spend `budget` seconds of the `timer` on lines that do not start.
    """

    def __init__(
        self,
        owner: str,
        scan: Scan[LineT],
        has_room: HasRoom,
        budget: float,
        timer: Callable[[], float],
    ) -> None:
        self.owner = owner
        self._budget = budget
        self._timer = timer
        self._spent = 0.0
        self._since = 0.0
        self._lines = scan.lines(has_room, self._time_is_up)
        self._jobs: list[tuple[SortKey, int, str, LineT]] = []
        self._add_next_line()

    @property
    def next_key(self) -> SortKey | None:
        return self._jobs[0][0] if self._jobs else None

    def begin(self) -> tuple[LineT, int]:
        """The next job's line, and its place in the line."""
        self._since = self._timer()
        return self._jobs[0][3], self._jobs[0][1]

    def finish(self, *, started: bool) -> None:
        _, place, _, line = heapq.heappop(self._jobs)
        if started:
            self._spent, self._since = 0.0, self._timer()
            if place + 1 < len(sort_keys := line.head.sort_keys):
                heapq.heappush(self._jobs, (sort_keys[place + 1], place + 1, line.id, line))
        if not place:
            self._add_next_line()
        self._spent += self._timer() - self._since

    def _add_next_line(self) -> None:
        if line := next(self._lines, None):
            heapq.heappush(self._jobs, (line.head.sort_keys[0], 0, line.id, line))

    def _time_is_up(self) -> bool:
        now = self._timer()
        if not self._since:
            self._since = now
        if self._spent + now - self._since <= self._budget:
            return False
        self._spent, self._since = 0.0, now
        return True


class FairOrder(Protocol):
    """Who is furthest behind: first among the groups of owners, and then within one."""

    def group_of(self, owner: str) -> Hashable: ...
    def group_lead(self, owner: str) -> tuple[int, float]: ...
    def lead(self, owner: str) -> float: ...


class OwnersAlone(NamedTuple):
    """The order in which each owner is a group, and only tiers come before their shares."""

    shares: Shares
    negative_tier_of: Callable[[str], int] = lambda _: 0

    def group_of(self, owner: str) -> Hashable:
        return owner

    def group_lead(self, owner: str) -> tuple[int, float]:
        return self.negative_tier_of(owner), self.shares.lead(owner)

    def lead(self, owner: str) -> float:
        return 0.0


class _OwnerHeap(Generic[LineT]):
    """The owners who wait for one resource. Each group has one entry, for its next owner."""

    def __init__(self, turns: Iterable[OwnerTurn[LineT]], order: FairOrder) -> None:
        self.entries: list[tuple[tuple[int, float], int, str, OwnerTurn[LineT]]] = []
        self._order = order
        self._groups: dict[Hashable, list[tuple[float, int, str, OwnerTurn[LineT]]]] = {}
        for turn in turns:
            self._join_group(turn)
        for group in self._groups:
            self._enter(group)

    def pop(self) -> OwnerTurn[LineT]:
        turn = heapq.heappop(self.entries)[-1]
        heapq.heappop(self._groups[self._order.group_of(turn.owner)])
        return turn

    def put_back(self, turn: OwnerTurn[LineT]) -> None:
        self._join_group(turn)
        self._enter(self._order.group_of(turn.owner))

    def _join_group(self, turn: OwnerTurn[LineT]) -> None:
        if key := turn.next_key:
            group = self._groups.setdefault(self._order.group_of(turn.owner), [])
            heapq.heappush(group, (self._order.lead(turn.owner), key.order, turn.owner, turn))

    def _enter(self, group: Hashable) -> None:
        for _, order, owner, turn in self._groups[group][:1]:
            heapq.heappush(self.entries, (self._order.group_lead(owner), order, owner, turn))


class FairQueue(Generic[LineT]):
    """Yields each job's line and place in it. A line is passed over unless `take` is called.

    Jobs with and without GPUs are shared out apart, so that neither costs an owner the other.
    """

    def __init__(
        self,
        with_gpus: Iterable[OwnerTurn[LineT]],
        without: Iterable[OwnerTurn[LineT]],
        gpus: FairOrder,
        plain: FairOrder,
    ) -> None:
        self._gpus, self._plain = _OwnerHeap(with_gpus, gpus), _OwnerHeap(without, plain)
        self._taken = False

    def take(self) -> None:
        """The orders must already count the job."""
        self._taken = True

    def __iter__(self) -> Iterator[tuple[LineT, int]]:
        while heap := self._next_heap():
            turn, self._taken = heap.pop(), False
            yield turn.begin()
            turn.finish(started=self._taken)
            heap.put_back(turn)

    def _next_heap(self) -> _OwnerHeap[LineT] | None:
        gpus, plain = self._gpus, self._plain
        if not (gpus.entries and plain.entries):
            return gpus if gpus.entries else plain if plain.entries else None
        first, second = gpus.entries[0], plain.entries[0]
        if first[2] == second[2]:
            return gpus if (first[3].next_key or ()) < (second[3].next_key or ()) else plain
        return gpus if first[:3] < second[:3] else plain
