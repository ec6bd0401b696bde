"""Choosing the nodes of a gang. Placement, reservations and the fit check all choose here.

They differ only in the room that they offer: what is free now, what is nearest to being free, or
what the nodes would hold if they were empty. Where nodes have domains, placement first narrows
that room down with `closeness.py`.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeVar

_Where = TypeVar("_Where")


class Room(NamedTuple, Generic[_Where]):
    """Room for `pods` of a job's pods, with one model. Room of lower `cost` is taken first."""

    where: _Where
    model: str | None
    pods: int
    cost: tuple[Any, ...] = ()
    domain: Hashable = None
    """At the level that the job requires."""


def choose_gang(rooms: Iterable[Room[_Where]], count: int) -> list[Room[_Where]]:
    """Room for `count` pods, of one model and in one domain. Failing that, the most there is."""
    pools: defaultdict[Hashable, list[Room[_Where]]] = defaultdict(list)
    for room in sorted(rooms, key=attrgetter("cost")):
        if room.pods:
            pools[room.model, room.domain].append(room)
    gangs = [_first(each, count) for each in pools.values()]
    # A gang is as good as its worst node.
    return min(gangs, key=lambda gang: (-pods_in(gang), gang[-1].cost), default=[])


def pods_in(gang: Sequence[Room[_Where]]) -> int:
    return sum(room.pods for room in gang)


def by_rank(gang: Sequence[Room[_Where]]) -> list[_Where]:
    """Where each pod goes."""
    return [room.where for room in gang for _ in range(room.pods)]


def _first(rooms: Sequence[Room[_Where]], count: int) -> list[Room[_Where]]:
    taken = []
    for room in rooms:
        if count > 0:
            taken.append(room._replace(pods=min(room.pods, count)))
            count -= room.pods
    return taken
