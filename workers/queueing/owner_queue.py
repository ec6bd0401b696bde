"""One owner's waiting lines in order, and how far they are known to have no room.

An owner may have a line for every job, if each asks for its own amount of memory. So the lines are
kept in blocks, and a block is passed over whole if not even the least of its requests has room.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from operator import itemgetter
from typing import Generic, NamedTuple, Protocol, TypeVar

from workers.placement.placing import Candidate
from workers.placement.requests import Requests

_MAX_BLOCK = 64
_MAX_FAMILIES = 16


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
    @property
    def preemptible(self) -> bool: ...


LineT = TypeVar("LineT", bound=WaitingLine)


@dataclass(frozen=True, eq=False)
class Family:
    """Candidates that differ only in how much CPU, memory and the like they request."""

    candidate: Candidate
    """One that requests none of those."""
    count: int

    def requesting(self, requests: Requests) -> Candidate:
        requirements = replace(self.candidate.requirements, requests=requests)
        return self.candidate._replace(requirements=requirements)


_family = lru_cache(maxsize=4096)(Family)

HasRoom = Callable[[Candidate, int, SortKey], bool]
"""Whether so many such pods might start, for a job at that place in its owner's order."""

_Position = tuple[SortKey, str]
_START: _Position = (SortKey(-(2**63), 0), "")


class _Block(Generic[LineT]):
    def __init__(self, entries: list[tuple[_Position, LineT, list[Family]]]) -> None:
        self.entries = entries
        self._bounds: dict[Family, tuple[Candidate, int]] | None = None

    def changed(self) -> None:
        self._bounds = None

    def bounds(self) -> dict[Family, tuple[Candidate, int]]:
        """For each family, the least that its lines request, and the index of its first line."""
        if self._bounds is None:
            least: dict[Family, tuple[dict[str, int], int]] = {}
            for index, (_, line, families) in enumerate(self.entries):
                for family, candidate in zip(families, line.candidates, strict=False):
                    own = dict(candidate.requirements.requests)
                    known, first = least.get(family, (own, index))
                    both = {name: min(n, own[name]) for name, n in known.items() if name in own}
                    least[family] = (both, first)
            self._bounds = {
                family: (family.requesting(tuple(amounts.items())), first)
                for family, (amounts, first) in least.items()
            }
        return self._bounds


class OwnerQueue(Generic[LineT]):
    """Lines by the sort key of their first job."""

    def __init__(self) -> None:
        self._blocks: list[_Block[LineT]] = []
        self._positions: dict[str, _Position] = {}

    def __bool__(self) -> bool:
        return bool(self._positions)

    def put(self, line: LineT) -> _Position:
        """Adds the line, or moves it to where its head now belongs."""
        self.remove(line.id)
        position = self._positions[line.id] = (line.head.sort_keys[0], line.id)
        entry = (position, line, [_family_of(each, line.count) for each in line.candidates])
        if not self._blocks:
            self._blocks.append(_Block([entry]))
            return position
        block = self._blocks[index := self._block_at(position)]
        insort(block.entries, entry, key=itemgetter(0))
        block.changed()
        if len(block.entries) > _MAX_BLOCK:
            self._blocks.insert(index + 1, _Block(block.entries[_MAX_BLOCK * 3 // 4 :]))
            del block.entries[_MAX_BLOCK * 3 // 4 :]
        return position

    def remove(self, line_id: str) -> None:
        if position := self._positions.pop(line_id, None):
            block = self._blocks[index := self._block_at(position)]
            del block.entries[bisect_left(block.entries, position, key=itemgetter(0))]
            block.changed()
            if not block.entries:
                del self._blocks[index]

    def hopeful(
        self, start: _Position, has_room: HasRoom, seen: set[Family]
    ) -> Iterator[tuple[_Position, LineT | None]]:
        """The lines from `start` on that may have room, and None for a block that has none.

        The first line of each family not yet `seen` always comes, since it may want a reservation.
        """
        no_room: set[Family] = set()
        for number in range(self._block_at(start), len(self._blocks)):
            block = self._blocks[number]
            entries = block.entries
            if number and block.bounds().keys() <= no_room:
                continue
            first = max(start, entries[0][0])
            if number and not _may_have_room(block, first[0], has_room, no_room):
                unseen = {index for each, (_, index) in block.bounds().items() if each not in seen}
                entries = [entries[index] for index in sorted(unseen)]
                yield first, None
            for position, line, families in entries:
                if position >= start:
                    yield position, line
                    seen.update(families)

    def _block_at(self, position: _Position) -> int:
        return max(0, bisect_right(self._blocks, position, key=lambda b: b.entries[0][0]) - 1)


class Scan(Generic[LineT]):
    """A walk through an owner's queue, which goes on from cycle to cycle until it is `done`.

    When room appears, the walk starts again at the front. If that happens before it has ended, it
    also goes on from where it was, so that the last lines are reached however often that is.
    """

    def __init__(self, queue: OwnerQueue[LineT]) -> None:
        self._queue = queue
        self._cursors = [_START]
        self._seen: set[Family] = set()

    @property
    def done(self) -> bool:
        return not self._cursors

    def restart(self) -> None:
        self._cursors = [_START, *(each for each in self._cursors[-1:] if each != _START)]
        self._seen = set()

    def finish(self) -> None:
        self._cursors = []

    def include(self, position: _Position) -> None:
        """A line has been put there."""
        self._cursors[:1] = [min([position, *self._cursors[:1]])]

    def lines(self, has_room: HasRoom, time_is_up: Callable[[], bool]) -> Iterator[LineT]:
        """A line counts as tried once the next is asked for. Each cursor gets one share of time."""
        cursors = self._cursors
        for index in range(len(cursors)):
            if index and cursors[index] <= cursors[0]:
                del cursors[index]
                return
            walk = self._queue.hopeful(cursors[index], has_room, self._seen)
            for step, (position, line) in enumerate(walk):
                cursors[index] = position
                if step > 1 and time_is_up():
                    break
                if line:
                    yield line
            else:
                del cursors[index:]
                return


def _family_of(candidate: Candidate, count: int) -> Family:
    requirements = replace(candidate.requirements, requests=(("pods", 1),))
    return _family(candidate._replace(option=0, requirements=requirements), count)


def _may_have_room(
    block: _Block[LineT], first: SortKey, has_room: HasRoom, no_room: set[Family]
) -> bool:
    """Adds to `no_room` the families that would have none however little they requested."""
    if len(block.bounds()) > _MAX_FAMILIES:
        return True
    for family, (least, _) in block.bounds().items():
        if family not in no_room:
            if has_room(least, family.count, first):
                return True
            if not has_room(family.candidate, family.count, first):
                no_room.add(family)
    return False
