"""Resolves `after`, which names jobs of the same submission, or gives other jobs' ids."""

import graphlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from broker.errors import InvalidInput
from broker.model.identity import is_job_id
from broker.model.problems import suggestion

MAX_DEPENDENCIES = 10_000
MAX_AFTER_ENTRIES = 1000
"""As written. One name can stand for many jobs."""

TOO_MANY_DEPENDENCIES = f"after: a job can wait for at most {MAX_DEPENDENCIES:,} others"
NOTHING_TO_FAIL = "when: failure needs after, which names the jobs that may fail"

_Params = Mapping[str, str]


class NamedJob(NamedTuple):
    """A job that has a name, which `after` can refer to."""

    id: str
    name: str
    params: _Params


_NONE: Mapping[frozenset[str], list[NamedJob]] = {}


class NameIndex:
    """An index of the jobs whose names some `after` uses.

    A name means all its jobs whose params do not contradict the dependent's. So a sweep of
    pipelines pairs up, and a summary with no params waits for the whole sweep.
    """

    def __init__(self, jobs: Iterable[NamedJob]) -> None:
        self._jobs: defaultdict[str, defaultdict[frozenset[str], list[NamedJob]]] = defaultdict(
            lambda: defaultdict(list)
        )
        self._indexes: dict[object, dict[tuple[str, ...], list[str]]] = {}
        for job in jobs:
            self._jobs[job.name][frozenset(job.params)].append(job)

    def resolve(self, after: Iterable[str], params: _Params) -> list[str]:
        ids: dict[str, None] = {}
        for name in after:
            found = list(self.matching(name, params)) if name in self._jobs else [name]
            if not found:
                raise InvalidInput(f"after: no job named {name!r} has the params {dict(params)}")
            ids |= dict.fromkeys(found)
            if len(ids) > MAX_DEPENDENCIES:
                raise InvalidInput(TOO_MANY_DEPENDENCIES)
        return list(ids)

    def matching(self, name: str, params: _Params) -> Iterable[str]:
        for keys, jobs in self._jobs.get(name, _NONE).items():
            common = tuple(sorted(keys & params.keys()))
            index = self._indexes.get((name, keys, common))
            if index is None:
                index = self._indexes[name, keys, common] = {}
                for job in jobs:
                    index.setdefault(tuple(job.params[key] for key in common), []).append(job.id)
            yield from index.get(tuple(params[key] for key in common), ())


def outside_ids(after_by_name: Mapping[str | None, set[str]], names: set[str]) -> set[str]:
    """Checks the names, and returns the ids of jobs that must exist already."""
    wanted = {each for after in after_by_name.values() for each in after} - names
    if unknown := sorted(each for each in wanted if not is_job_id(each)):
        raise InvalidInput(
            [
                f"after: no job of this submission is named {each!r}, and that is not a full job id"
                + suggestion(each, names)
                for each in unknown[:20]
            ]
        )
    try:
        graphlib.TopologicalSorter(after_by_name).prepare()
    except graphlib.CycleError as error:
        cycle = " after ".join(map(str, reversed(error.args[1][-12:])))
        raise InvalidInput(f"after: these jobs wait for each other: {cycle}") from None
    return wanted
