"""Finds the jobs that a stored job's `after` meant, so that its retry can wait for them."""

import re
from collections.abc import Collection, Sequence

from broker.model.dependencies import NamedJob, NameIndex
from broker.model.identity import is_job_id
from broker.model.records import Job
from broker.query.jobs import JobReader
from broker.query.listing import Listing, Selector
from broker.store.connection import Connection
from broker.store.job_record import JobRecord

# As long as a worker waits for the rest of a submission: ABSENT_SECONDS in lib/jobs.lua.
_MAX_SUBMISSION_SECONDS = 120


class DependencyFinder:
    """Finds the dependencies of ended `dependents`, which are among the jobs being `retried`.

    Release 1 stored only the names in `after`, and not which submission a job came in. So for its
    jobs, the owner's other jobs are searched for those names.
    """

    def __init__(
        self,
        connection: Connection,
        reader: JobReader,
        dependents: Sequence[JobRecord],
        retried: Collection[str],
    ) -> None:
        self._retried = retried
        self._connection = connection
        self._reader = reader
        self._wanted = {name for job in dependents for name in job.after}
        self._by_owner: dict[str, NameIndex] = {}
        self._jobs: dict[str, Job] = {}
        self._waiting_for: dict[str, set[str]] = {}

    async def of(self, job: JobRecord) -> tuple[list[str], list[str]]:
        """The ids of the jobs that it named, and of others that it may have named."""
        if job.dependency_ids is not None:
            return job.dependency_ids, []
        ids = [entry for entry in job.after if is_job_id(entry)]
        sure, possible = [], []
        for name in job.after:
            if name not in ids:
                certain, others = await self._search(job, name)
                sure += certain
                possible += others
        if sure or possible:
            # The job whose failure cancelled it, wherever that came from.
            ids += re.findall("^it was to run after job ([0-9a-f]+)", job.message or "")
        return ids + sure, possible

    async def _search(self, job: JobRecord, name: str) -> tuple[list[str], list[str]]:
        names = await self._names(job.owner)
        found = [self._jobs[each] for each in names.matching(name, job.params)]
        found = [each for each in found if each.id != job.id]
        near = [each for each in found if each.group == job.group] or found
        ended = [each for each in near if each.ended]
        possible = [each.id for each in ended] + [e.id for e in found if e.id in self._retried]
        if job.attempt:
            # It started, so all that it named had succeeded. They may have been retried since.
            return [], possible
        if job.seq == 1:
            # It ended on arrival, so it never waited for anything.
            unended = [each.id for each in near if not each.ended]
        else:
            unended = [each.id for each in found if job.id in self._waiting_for.get(each.id, ())]
        arrived = job.queued_at
        together = [
            each.id
            for each in ended
            if abs((each.queued_at or 0) - arrived) <= _MAX_SUBMISSION_SECONDS
        ]
        return unended + together, possible

    async def _names(self, owner: str) -> NameIndex:
        if owner not in self._by_owner:
            keys, named = self._connection.keys, []
            listing = Listing(self._connection, self._reader, Selector(owner))
            async for page in listing.oldest_first():
                # A retry is reached from its original.
                page = [
                    job
                    for job in page
                    if job.name in self._wanted and not (job.key or "").startswith("retry:")
                ]
                lists = [("LRANGE", keys.dependents(job.id), 0, -1) for job in page]
                for job, waiting in zip(page, await self._connection.many(lists), strict=True):
                    self._jobs[job.id], self._waiting_for[job.id] = job, set(waiting)
                    named.append(NamedJob(job.id, job.name or "", job.params))
            self._by_owner[owner] = NameIndex(named)
        return self._by_owner[owner]
