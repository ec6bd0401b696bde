"""Checks what can be told of a submission from its specs, before its sweeps are expanded."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

from broker.errors import InvalidInput
from broker.model.dependencies import MAX_DEPENDENCIES, TOO_MANY_DEPENDENCIES, outside_ids
from broker.model.job import JobSpec
from broker.model.matrix import MAX_JOBS, TOO_MANY_JOBS

_T = TypeVar("_T")

_CHEAP_JOBS = 10_000
_CHEAP_JOBS_PER_SPEC = 10
_MAX_HELD_CHARACTERS = 4_000_000
_OVERHEAD_CHARACTERS = 100
_MAX_ENTRIES = 10_000


class _Entry(NamedTuple):
    after: tuple[str, ...]
    params: frozenset[str]
    distinct_values: dict[str, int]


class Outline:
    """The number of jobs that a submission's specs make, and how the specs wait for each other."""

    def __init__(self) -> None:
        self._jobs = 0
        self._specs = 0
        self._entries = 0
        self._by_name: defaultdict[str | None, list[_Entry]] = defaultdict(list)

    def add(self, spec: JobSpec, jobs: int) -> None:
        """It raises once there are too many jobs."""
        self._jobs += jobs
        self._specs += 1
        if self._jobs > MAX_JOBS:
            raise InvalidInput(TOO_MANY_JOBS)
        if (spec.name or spec.after) and self._entries <= _MAX_ENTRIES:
            self._entries += 1 + len(spec.after) + len(spec.params) + len(spec.matrix)
            distinct = {name: len(set(values)) for name, values in spec.matrix.items()}
            params = frozenset([*spec.params, *spec.matrix])
            self._by_name[spec.name].append(_Entry(spec.after, params, distinct))

    @property
    def costly(self) -> bool:
        """Whether expanding the specs so far takes much longer than reading them."""
        return self._jobs > _CHEAP_JOBS + _CHEAP_JOBS_PER_SPEC * self._specs

    def read_ahead(self, sized: Iterable[tuple[_T, int]]) -> Iterator[_T]:
        """Holds items back while expansion is costly, so that a later mistake is found first.

        `sized` gives each item with its size in characters, and calls `add` as it goes.
        """
        held: list[_T] = []
        characters = 0
        for item, size in sized:
            held.append(item)
            characters += size + _OVERHEAD_CHARACTERS
            if not self.costly or characters > _MAX_HELD_CHARACTERS:
                yield from held
                held, characters = [], 0
        yield from held

    def check_after(self) -> None:
        """Raises some of what resolving `after` would, if the outline is whole and that is slow."""
        if not self.costly or self._entries > _MAX_ENTRIES:
            return
        after_by_name = {
            name: {each for entry in entries for each in entry.after}
            for name, entries in self._by_name.items()
        }
        outside_ids(after_by_name, {name for name in self._by_name if name})
        waits = {
            (name, entry.params)
            for entries in self._by_name.values()
            for entry in entries
            for name in entry.after
            if name in self._by_name
        }
        for name, params in waits:
            if all(_matched(each, params) > MAX_DEPENDENCIES for each in self._by_name[name]):
                raise InvalidInput(TOO_MANY_DEPENDENCIES)


def _matched(entry: _Entry, params: frozenset[str]) -> int:
    """How many of the entry's jobs a job with these params waits for at least, if for any."""
    return math.prod(count for name, count in entry.distinct_values.items() if name not in params)
