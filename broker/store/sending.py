"""All that a client sends. It is imported on first use, since a reader needs none of it."""

import os
from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence
from itertools import islice

from broker.errors import InvalidInput
from broker.model.commands import MOST_JOBS_PER_COMMAND, Function
from broker.model.job import JobSpec, to_spec
from broker.model.matrix import expand
from broker.model.records import Fit, Rendering, SubmittedJob
from broker.store.connection import Connection
from broker.store.jobs import JobReader
from broker.store.operating import Operator
from broker.store.outbox import Outbox
from broker.store.previews import Previewer
from broker.store.retrying import Retries
from broker.store.secrets import SecretSender
from broker.store.submission import JobLike, Submission


class Sender:
    def __init__(
        self,
        connection: Connection,
        reader: JobReader,
        owner: str,
        signing_key: str | os.PathLike[str] | None,
        timeout: float,
    ) -> None:
        self._connection = connection
        self._reader = reader
        self._owner = owner
        self._outbox = Outbox(connection, owner, signing_key)
        self._previewer = Previewer(connection, self._outbox, timeout)
        self.operator = Operator(connection, self._outbox, timeout)
        self.secrets = SecretSender(connection, self._outbox, owner, timeout)

    def submission(self) -> Submission:
        return Submission(self._owner)

    def send(self, submission: Submission) -> AsyncGenerator[list[SubmittedJob], None]:
        return submission.send(self._outbox, self._reader, self.secrets)

    @staticmethod
    def single(job: JobLike) -> JobSpec:
        if (spec := to_spec(job)).matrix:
            raise InvalidInput("matrix: makes several jobs. Use submit_many([job]).")
        return spec

    @staticmethod
    def checked_priority(priority: int) -> int:
        return to_spec({"priority": priority}).priority

    async def fit(self, jobs: Iterable[JobLike]) -> list[Fit]:
        return await self._previewer.fit(_expanded(jobs))

    async def render(self, jobs: Iterable[JobLike]) -> list[Rendering]:
        return await self._previewer.render(_expanded(jobs))

    async def retries_of(self, ids: Sequence[str]) -> Sequence[JobLike]:
        return await Retries(self._connection, self._reader, self._owner).of(ids)

    async def change(self, function: Function, ids: Sequence[str], **more: int) -> None:
        await self.operator.urge(function, [{"ids": page, **more} for page in _pages(ids)])


def _expanded(jobs: Iterable[JobLike]) -> list[JobSpec]:
    specs = [to_spec(job, f"job {place}: ") for place, job in enumerate(jobs, 1)]
    return [each for spec in specs for each in expand(spec)]


def _pages(ids: Iterable[str]) -> Iterator[list[str]]:
    rest = iter(ids)
    while page := list(islice(rest, MOST_JOBS_PER_COMMAND // 2)):
        yield page
