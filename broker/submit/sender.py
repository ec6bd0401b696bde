"""The client's sending side. It is imported on first use, since reading needs none of it."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing, closing
from itertools import islice
from typing import Any

from broker.archive.builder import UploadBuilder
from broker.errors import InvalidInput, Unreachable
from broker.jobfiles.overrides import Overrides
from broker.model.batches import require_uploaded
from broker.model.commands import MAX_JOBS_PER_COMMAND, Function
from broker.model.job import JobSpec, to_spec
from broker.model.matrix import MAX_JOBS, TOO_MANY_JOBS, count_combinations, expand
from broker.model.records import Fit, Rendering, SubmittedJob
from broker.query.jobs import JobReader
from broker.store.connection import Connection
from broker.store.contexts import read_contexts, require_context
from broker.submit.dependencies import Dependencies
from broker.submit.outbox import Outbox
from broker.submit.previews import Previewer
from broker.submit.retrying import RetryBuilder
from broker.submit.secrets import SecretSender
from broker.submit.submission import JobLike, Submission
from broker.submit.uploading import Uploader

NO_ANSWER = (
    "No worker answered. The request stays queued, and the next worker to start will carry it out."
)
_KEPT_BY_RETRIES = {"key", "params", "matrix", "after"}


class Sender:
    """Sends one owner's jobs, secrets and other commands."""

    def __init__(
        self, connection: Connection, reader: JobReader, outbox: Outbox, timeout: float
    ) -> None:
        self._connection = connection
        self._reader = reader
        self._owner = outbox.owner
        self._timeout = timeout
        self._outbox = outbox
        self._previewer = Previewer(connection, outbox, timeout)
        self._uploader = Uploader(connection, outbox, outbox.owner)
        self.secrets = SecretSender(connection, outbox, outbox.owner, timeout)

    def acting_for(self, owner: str) -> "Sender":
        """It shares this one's connections and signing key."""
        return Sender(self._connection, self._reader, self._outbox.acting_for(owner), self._timeout)

    async def submit(
        self, jobs: Iterable[JobLike] | Submission
    ) -> AsyncGenerator[list[SubmittedJob], None]:
        """Checks all the jobs. They are sent as the result is consumed."""
        if not isinstance(jobs, Submission):
            jobs = await Submission(self._owner).prepare_async(jobs)
        return jobs.send(self._outbox, self._reader, self.secrets, self._uploader)

    @staticmethod
    def single(job: JobLike) -> JobSpec:
        if (spec := to_spec(job)).matrix:
            raise InvalidInput(
                "matrix: makes several jobs, and submit takes one. Use submit_many([job])."
            )
        return spec

    @staticmethod
    def checked_priority(priority: int) -> int:
        return to_spec({"priority": priority}).priority

    async def fit(self, jobs: Iterable[JobLike]) -> list[Fit]:
        return await self._previewer.fit(_expanded(jobs))

    async def render(self, jobs: Iterable[JobLike]) -> list[Rendering]:
        """Local paths are archived, to tell files from folders, but not sent."""
        specs: list[JobSpec] = []

        def build(builder: UploadBuilder) -> Iterator[None]:
            for spec in _expanded(jobs):
                specs.append((yield from builder.with_uploads(spec)))
                require_uploaded(specs[-1])

        with closing(UploadBuilder(self._owner)) as builder:
            for _ in build(builder):
                await asyncio.sleep(0)
        return await self._previewer.render(specs)

    async def retry(
        self, ids: Sequence[str], overrides: Mapping[str, Any] | Overrides | None
    ) -> list[SubmittedJob]:
        """Sends the retries that do not exist yet, and returns all of them."""
        if not isinstance(overrides, Overrides):
            overrides = Overrides.of(overrides or {})
        if kept := sorted(overrides.fields.keys() & _KEPT_BY_RETRIES):
            raise InvalidInput(f"overrides: a retry cannot change {', '.join(kept)}.")
        builder = RetryBuilder(self._connection, self._reader, self._owner)
        retries = await builder.of(ids, overrides)
        jobs = {id: SubmittedJob(**dict(job), new=False) for id, job in retries.existing.items()}
        submission = Submission(self._owner, dependencies=Dependencies(retries.after_ids))
        async with aclosing(
            await self.submit(await submission.prepare_async(retries.specs))
        ) as pages:
            async for page in pages:
                for job in page:
                    jobs.setdefault(job.id, job)
        return [jobs[each] for each in retries.ids]

    async def change_jobs(self, function: Function, ids: Sequence[str], **more: int) -> None:
        await self._send_and_wait(function, [{"ids": page, **more} for page in _pages(ids)])

    async def set_max_parallel(self, group: str, max_parallel: int) -> None:
        """In the owner's own order, so that it follows the launch of the group's jobs."""
        spec = to_spec({"group": group, "max_parallel": max_parallel})
        body = {"group": spec.group, "max_parallel": spec.max_parallel}
        if not await self._send_and_wait("limit", [body], urgent=False):
            raise Unreachable(NO_ANSWER)

    async def change_context(self, function: Function, name: str, **more: bool) -> None:
        require_context(name, await read_contexts(self._connection))
        if not await self._send_and_wait(function, [{"context": name, **more}]):
            raise Unreachable(NO_ANSWER)

    async def _send_and_wait(
        self, function: Function, bodies: Sequence[Mapping[str, Any]], *, urgent: bool = True
    ) -> bool:
        """False if the commands still wait for a worker. A refusal is raised."""
        reply_ids = [await self._outbox.send(function, body, urgent=urgent) for body in bodies]
        contexts = await read_contexts(self._connection)
        if not any(context.lease or context.error for context in contexts.values()):
            return False
        for reply_id in reply_ids:
            if await self._outbox.reply(reply_id, self._timeout) is None:
                return False
        return True


def _expanded(jobs: Iterable[JobLike]) -> list[JobSpec]:
    specs = [to_spec(job, f"job {number}: ") for number, job in enumerate(jobs, 1)]
    if sum(map(count_combinations, specs)) > MAX_JOBS:
        raise InvalidInput(TOO_MANY_JOBS)
    return [each for spec in specs for each in expand(spec)]


def _pages(ids: Iterable[str]) -> Iterator[list[str]]:
    rest = iter(ids)
    while page := list(islice(rest, MAX_JOBS_PER_COMMAND // 2)):
        yield page
