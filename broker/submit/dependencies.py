"""Turns a submission's `after` into ids, which can only be done once all its jobs are known."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from typing import Any

import orjson

from broker.errors import InvalidInput
from broker.model.batches import Batch
from broker.model.commands import MAX_COMMAND_BYTES
from broker.model.dependencies import NOTHING_TO_FAIL, NamedJob, NameIndex, outside_ids
from broker.query.jobs import JobReader
from broker.submit.spool import LaunchCommand, Spool

_NAMES_FOR_SUGGESTIONS = 1000

_Resolve = Callable[[str, dict[str, Any]], Sequence[str]]
"""From a job's id and its part of a command, to the ids of the jobs that it waits for."""


class Dependencies:
    """Collects the `after` of one submission's jobs, and then resolves it.

    `known` has each job's dependencies by its id, if the sender has worked them all out.
    """

    def __init__(self, known: Mapping[str, Sequence[str]] | None = None) -> None:
        self._known = known
        self._after_by_name: defaultdict[str | None, set[str]] = defaultdict(set)
        self._outside: set[str] = set()

    def record(self, batch: Batch) -> None:
        for entry in batch.entries:
            if entry.after:
                self._after_by_name[entry.name].update(entry.after)
            elif entry.shared.spec.when == "failure" and self._known is None:
                raise InvalidInput(NOTHING_TO_FAIL)

    def resolve(self, spool: Spool) -> Spool:
        """The same commands with `after_ids`. A new spool takes the place of the old."""
        if known := self._known:
            return _with_after_ids(spool, lambda job_id, _: known.get(job_id, ()))
        if not self._after_by_name:
            return spool
        wanted = set().union(*self._after_by_name.values())
        named = [job for job in _named_jobs(spool) if job.name in wanted]
        some = islice(_named_jobs(spool), _NAMES_FOR_SUGGESTIONS)
        self._outside = outside_ids(self._after_by_name, {job.name for job in (*named, *some)})
        for command in spool if self._outside else ():
            self._outside.difference_update(command.ids)
        names = NameIndex(named)
        return _with_after_ids(
            spool, lambda _, job: names.resolve(job.get("after", ()), job.get("params", {}))
        )

    async def require_outside_jobs(self, reader: JobReader) -> None:
        ids = iter(self._outside)
        while page := list(islice(ids, 500)):
            if absent := sorted(set(page) - (await reader.read(page)).keys()):
                raise InvalidInput([f"after: there is no job {each}" for each in absent[:20]])


def _named_jobs(spool: Spool) -> Iterator[NamedJob]:
    for command in spool:
        for job_id, job in zip(command.ids, orjson.loads(command.body)["jobs"], strict=True):
            if "name" in job:
                yield NamedJob(job_id, job["name"], job.get("params", {}))


def _with_after_ids(spool: Spool, resolve: _Resolve) -> Spool:
    resolved = Spool()
    with closing(spool):
        try:
            for command in spool:
                resolved.add(_command_with_after_ids(command, resolve))
        except BaseException:
            resolved.close()
            raise
    return resolved


def _command_with_after_ids(command: LaunchCommand, resolve: _Resolve) -> LaunchCommand:
    body = orjson.loads(command.body)
    # Each id takes 29 bytes once the body is quoted, and so may any other character take two.
    room = (MAX_COMMAND_BYTES - 2 * len(command.body) - 65_536) // 29
    for job_id, job in zip(command.ids, body["jobs"], strict=True):
        if ids := resolve(job_id, job):
            job["after_ids"] = ids
            if (room := room - len(ids)) < 0:
                raise InvalidInput(
                    "after: too many jobs each wait for many other jobs. Add one job that waits "
                    "for the first group, and let the second group wait for that job."
                )
    return command._replace(body=orjson.dumps(body).decode())
