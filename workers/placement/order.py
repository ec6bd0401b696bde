"""Whose job goes next."""

import heapq
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar


class Ticket(NamedTuple):
    """A job's place among its owner's jobs. The lesser goes first."""

    negative_priority: int
    order: int


class Usage(NamedTuple):
    """What each owner is running, across all contexts."""

    gpus: Mapping[str, int]
    jobs: Mapping[str, int]


class Waiting(Protocol):
    """A line of one owner's jobs of one shape."""

    owner: str
    front: Sequence[Ticket]


_Line = TypeVar("_Line", bound=Waiting)


def take_turns(
    lines: Iterable[_Line], usage: Usage, start: Callable[[_Line], int | None], most: int
) -> None:
    """Calls `start` for up to `most` jobs in turn. It returns the GPUs taken, or None for no room.

    The owner who is running least goes first. A line with no room is passed over.
    """
    by_owner: dict[str, list[tuple[Ticket, int, _Line]]] = {}
    for line in lines:
        if line.front:
            by_owner.setdefault(line.owner, []).append((line.front[0], 0, line))
    owners = []
    for owner, heads in by_owner.items():
        heapq.heapify(heads)
        owners.append(
            (usage.gpus.get(owner, 0), usage.jobs.get(owner, 0), heads[0][0].order, owner)
        )
    heapq.heapify(owners)

    while owners and most:
        gpus, jobs, _, owner = heapq.heappop(owners)
        heads = by_owner[owner]
        _, place, line = heapq.heappop(heads)
        if (taken := start(line)) is not None:
            gpus, jobs, most = gpus + taken, jobs + 1, most - 1
            if place + 1 < len(line.front):
                heapq.heappush(heads, (line.front[place + 1], place + 1, line))
        if heads:
            heapq.heappush(owners, (gpus, jobs, heads[0][0].order, owner))
