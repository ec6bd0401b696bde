"""Whose job goes next."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from typing import Generic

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


class _OwnerHeap(Generic[LineT]):
    """The owners who wait for one resource."""

    def __init__(self, turns: Iterable[OwnerTurn[LineT]], shares: Shares) -> None:
        self.shares = shares
        self.entries: list[tuple[float, int, str, OwnerTurn[LineT]]] = []
        for turn in turns:
            self.enter(turn)

    def enter(self, turn: OwnerTurn[LineT]) -> None:
        if key := turn.next_key:
            entry = (self.shares.lead(turn.owner), key.order, turn.owner, turn)
            heapq.heappush(self.entries, entry)


class FairQueue(Generic[LineT]):
    """Yields each job's line and place in it. A line is passed over unless `take` is called.

    Jobs with and without GPUs are shared out apart, so that neither costs an owner the other.
    """

    def __init__(
        self,
        with_gpus: Iterable[OwnerTurn[LineT]],
        without: Iterable[OwnerTurn[LineT]],
        gpus: Shares,
        plain: Shares,
    ) -> None:
        self._gpus, self._plain = _OwnerHeap(with_gpus, gpus), _OwnerHeap(without, plain)
        self._taken: int | None = None

    def take(self, gpus: int) -> None:
        self._taken = gpus

    def __iter__(self) -> Iterator[tuple[LineT, int]]:
        while heap := self._next_heap():
            turn = heapq.heappop(heap.entries)[-1]
            self._taken = None
            yield turn.begin()
            if self._taken is not None:
                shares = (self._gpus if self._taken else self._plain).shares
                shares.grant(turn.owner, self._taken or 1)
            turn.finish(started=self._taken is not None)
            heap.enter(turn)

    def _next_heap(self) -> _OwnerHeap[LineT] | None:
        gpus, plain = self._gpus, self._plain
        if not (gpus.entries and plain.entries):
            return gpus if gpus.entries else plain if plain.entries else None
        first, second = gpus.entries[0], plain.entries[0]
        if first[2] == second[2]:
            return gpus if (first[3].next_key or ()) < (second[3].next_key or ()) else plain
        return gpus if first[:3] < second[:3] else plain
