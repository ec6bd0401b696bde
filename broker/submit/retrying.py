"""Builds the jobs that retry ended ones, and works out what each of them waits for."""

from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import orjson

from broker.errors import InvalidInput, Refused
from broker.jobfiles.overrides import Overrides
from broker.model.dependencies import MAX_AFTER_ENTRIES, MAX_DEPENDENCIES
from broker.model.identity import retry_id, retry_key
from broker.model.job import JobSpec
from broker.model.records import END_STATES, Job
from broker.query.jobs import JobReader
from broker.store.connection import Connection
from broker.store.job_record import JobRecord
from broker.submit.named_jobs import DependencyFinder
from broker.types import Json

_PAGE = 500


class Retries(NamedTuple):
    """What a request to retry jobs comes to."""

    ids: list[str]
    """Of all the retries, in the order of the request."""
    existing: dict[str, Job]
    specs: list[Json]
    """Of the retries that do not exist yet."""
    after_ids: dict[str, list[str]]
    """By a new retry's id, the jobs that it waits for."""


class RetryBuilder:
    """Builds the specs for one request to retry jobs."""

    def __init__(self, connection: Connection, reader: JobReader, owner: str) -> None:
        self._connection = connection
        self._reader = reader
        self._owner = owner
        # What a sweep shares is read, and held in memory, once.
        self._shared: dict[str, Json] = {}
        self._jobs: dict[str, Job | None] = {}

    async def of(self, ids: Sequence[str], overrides: Overrides) -> Retries:
        retry_ids: dict[str, str] = {}
        existing: dict[str, Job] = {}
        specs: dict[str, Json] = {}
        dependents: list[JobRecord] = []
        for start in range(0, len(ids), _PAGE):
            page = await self._ended(ids[start : start + _PAGE])
            retry_ids |= {job.id: retry_id(self._owner, job.id, job.params) for job in page}
            existing |= await self._reader.read([retry_ids[job.id] for job in page])
            for job in page:
                if retry_ids[job.id] not in existing:
                    specs[job.id] = _overridden(job, await self._spec(job), overrides)
                    if specs[job.id].pop("after", None):
                        dependents.append(job)
        awaited = await self._awaited(dependents, retry_ids.keys())
        for job_id, each in awaited.items():
            specs[job_id]["after"] = each[:MAX_AFTER_ENTRIES]
        return Retries(
            [retry_ids[job_id] for job_id in ids],
            existing,
            [specs[job_id] for job_id in ids if job_id in specs],
            {retry_ids[job_id]: each for job_id, each in awaited.items()},
        )

    async def _awaited(
        self, jobs: Sequence[JobRecord], asked: Collection[str]
    ) -> dict[str, list[str]]:
        """By each job's id, the ids of the jobs that its retry waits for."""
        finder = DependencyFinder(self._connection, self._reader, jobs, asked)
        named = {job.id: await finder.of(job) for job in jobs}
        every = {each for sure, possible in named.values() for each in (*sure, *possible)}
        latest = await self._latest(every, asked)
        # A job that may be of another submission is waited for, but its failure is not counted.
        pending = {each for each, last in latest.items() if not self._has_ended(last)}
        awaited = {}
        for job_id, (sure, possible) in named.items():
            ids = [*filter(latest.__contains__, sure), *filter(pending.__contains__, possible)]
            awaited[job_id] = list(dict.fromkeys(map(latest.__getitem__, ids)))
            if len(awaited[job_id]) > MAX_DEPENDENCIES:
                raise Refused(
                    f"The retry of job {job_id} would wait for more than {MAX_DEPENDENCIES:,} "
                    "jobs. Nothing was retried."
                )
        return awaited

    async def _latest(self, ids: Iterable[str], asked: Collection[str]) -> dict[str, str]:
        """By each id, that of its latest try: the job, its retry, the retry of that, and so on.

        The retries that are being asked for count too. A job is left out if it is not retained.
        If all its tries have ended, one that succeeded counts, since a step is told of its result.
        """
        latest = {each: each for each in ids}
        succeeded = {}
        unsettled = list(latest)
        while unsettled:
            await self._load(latest[each] for each in unsettled)
            tries = {each: job for each in unsettled if (job := self._jobs[latest[each]])}
            for each in set(unsettled) - tries.keys():
                del latest[each]
            retries = {each: self._retry_ids(job, asked) for each, job in tries.items()}
            await self._load(chain.from_iterable(retries.values()))
            unsettled = []
            for each, job in tries.items():
                if job.state == "succeeded":
                    succeeded[each] = job.id
                if retry := next(filter(self._jobs.get, retries[each]), None):
                    latest[each] = retry
                    unsettled.append(each)
                elif job.id in asked:
                    latest[each] = retries[each][0]
                elif job.ended and each in succeeded:
                    latest[each] = succeeded[each]
        return latest

    def _retry_ids(self, job: Job, asked: Collection[str]) -> list[str]:
        """Those that its retry could have: ours, or one that its own owner asked for."""
        owners = [self._owner] if job.id in asked else dict.fromkeys([self._owner, job.owner])
        return [retry_id(owner, job.id, job.params) for owner in owners] if job.ended else []

    def _has_ended(self, job_id: str) -> bool:
        return bool((job := self._jobs[job_id]) and job.ended)

    async def _load(self, ids: Iterable[str]) -> None:
        unread = [job_id for job_id in ids if job_id not in self._jobs]
        for start in range(0, len(unread), _PAGE):
            page = unread[start : start + _PAGE]
            self._jobs |= dict.fromkeys(page) | await self._reader.read(page)

    async def _ended(self, ids: Sequence[str]) -> Collection[JobRecord]:
        ended = {job.id: job for job in await self._reader.stored(ids) if job.state in END_STATES}
        if others := [job_id for job_id in ids if job_id not in ended]:
            [job] = await self._reader.require(others[:1])
            raise Refused(f"Job {job.id} has not ended: it is {job.state}. Nothing was retried.")
        return ended.values()

    async def _spec(self, job: JobRecord) -> Json:
        if (name := job.spec_id) not in self._shared:
            text = await self._connection.one("HGET", self._connection.keys.specs, name)
            if text is None:
                raise Refused("A job's spec is no longer retained. Nothing was retried.")
            self._shared[name] = orjson.loads(text)
        shared = self._shared[name]
        if unknown := sorted(shared.keys() - JobSpec.model_fields.keys()):
            raise Refused(
                f"Job {job.id} uses {', '.join(unknown)}, which this client does not know. "
                "Upgrade kube-broker. Nothing was retried."
            )
        return job.spec(shared) | {"key": retry_key(job.id)}


def _overridden(job: JobRecord, spec: Json, overrides: Overrides) -> Json:
    if missing := [name for name in spec.get("secret_envs", ()) if name not in overrides.secrets]:
        options = " ".join(f"--secret {name}" for name in missing)
        raise Refused(
            f"Job {job.id} had secret values for its submission only, and they are not "
            f"kept. Submit it again with {options}, or retry it with that. Nothing was retried."
        )
    changed: Json = overrides.over(spec)
    for name, value in job.params.items():
        if changed["params"][name] != value:
            raise InvalidInput(
                f"{name} is a param of job {job.id}, and a retry keeps its params. To try another "
                "value, submit a new job. Nothing was retried."
            )
    return changed
