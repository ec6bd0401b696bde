"""Whose job goes next."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

from workers.placement.placing import Candidate
from workers.queueing.shares import Shares


class SortKey(NamedTuple):
    """A job's place among its owner's jobs. The lesser goes first."""

    negative_priority: int
    order: int


class LineHead(NamedTuple):
    """The first jobs of a line, and when the very first was queued."""

    sort_keys: Sequence[SortKey] = ()
    queued_at: float = 0.0


class WaitingLine(Protocol):
    """A line of one owner's jobs of one shape. Each job is `count` pods."""

    id: str
    owner: str
    head: LineHead

    @property
    def candidates(self) -> Sequence[Candidate]: ...
    @property
    def count(self) -> int: ...


LineT = TypeVar("LineT", bound=WaitingLine)


class _OwnerHeap(Generic[LineT]):
    """The owners who wait for one resource, and each one's lines."""

    def __init__(self, lines: Iterable[LineT], shares: Shares) -> None:
        self.shares = shares
        self.heads: dict[str, list[tuple[SortKey, int, str, LineT]]] = {}
        for line in lines:
            self.heads.setdefault(line.owner, []).append((line.head.sort_keys[0], 0, line.id, line))
        self.owners: list[tuple[float, int, str]] = []
        for owner, heads in self.heads.items():
            heapq.heapify(heads)
            self.enter(owner)

    def enter(self, owner: str) -> None:
        if heads := self.heads[owner]:
            heapq.heappush(self.owners, (self.shares.lead(owner), heads[0][0].order, owner))


class FairQueue(Generic[LineT]):
    """Yields each job's line and place in it. A line is passed over unless `take` is called.

    Jobs with and without GPUs are shared out apart, so that neither costs an owner the other.
    """

    def __init__(self, lines: Iterable[LineT], gpus: Shares, plain: Shares) -> None:
        with_gpus: list[LineT] = []
        without: list[LineT] = []
        for line in lines:
            if line.head.sort_keys and (candidates := line.candidates):
                (with_gpus if candidates[0].requirements.accelerator else without).append(line)
        self._gpus, self._plain = _OwnerHeap(with_gpus, gpus), _OwnerHeap(without, plain)
        self._taken: int | None = None

    def take(self, gpus: int) -> None:
        self._taken = gpus

    def __iter__(self) -> Iterator[tuple[LineT, int]]:
        while heap := self._next_heap():
            _, _, owner = heapq.heappop(heap.owners)
            _, place, _, line = heapq.heappop(heap.heads[owner])
            self._taken = None
            yield line, place
            if self._taken is not None:
                (self._gpus if self._taken else self._plain).shares.grant(owner, self._taken or 1)
                if (place := place + 1) < len(sort_keys := line.head.sort_keys):
                    heapq.heappush(heap.heads[owner], (sort_keys[place], place, line.id, line))
            heap.enter(owner)

    def _next_heap(self) -> _OwnerHeap[LineT] | None:
        gpus, plain = self._gpus, self._plain
        if not (gpus.owners and plain.owners):
            return gpus if gpus.owners else plain if plain.owners else None
        owner = gpus.owners[0][2]
        if owner == plain.owners[0][2]:
            return gpus if gpus.heads[owner][0] < plain.heads[owner][0] else plain
        return gpus if gpus.owners[0] < plain.owners[0] else plain
