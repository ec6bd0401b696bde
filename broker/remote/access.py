"""The client's access to jobs' logs, outputs and containers. It is imported on first use."""

import os
from collections.abc import Sequence
from contextlib import aclosing
from pathlib import Path

from broker.errors import Refused
from broker.model.records import ExecResult, Job
from broker.query.deadline import Deadline
from broker.query.following import Follower
from broker.query.jobs import JobReader
from broker.query.tails import TailReader
from broker.remote import session
from broker.remote.artifacts import ArtifactReader
from broker.remote.copying import Copier
from broker.remote.dialer import Dialer
from broker.remote.downloading import OutputFetcher
from broker.remote.logs import LogReader
from broker.remote.unpacking import Unpacked
from broker.store.connection import Connection
from broker.store.signing_key import KeyFile
from broker.submit.outbox import Outbox


class RemoteAccess:
    """One client's readers of logs and outputs, and the dialer that opens its tunnels."""

    def __init__(
        self,
        connection: Connection,
        reader: JobReader,
        follower: Follower,
        owner: str,
        signing_key: str | os.PathLike[str] | None,
        timeout: float,
    ) -> None:
        self.dialer = Dialer(connection, reader, Outbox(connection, owner, signing_key), timeout)
        key_file = KeyFile(signing_key)
        self.artifacts = ArtifactReader(connection, self.dialer, owner, key_file)
        tails = TailReader(connection, reader, owner, key_file)
        self.logs = LogReader(reader, follower, self.dialer, tails, self.artifacts)
        self._reader = reader
        self._follower = follower

    async def close(self) -> None:
        await self.dialer.close()

    async def job(self, job_id: str, *, wait: bool = False) -> Job:
        """With `wait`, once it runs or has ended."""
        [job] = await self._reader.require([await self._reader.resolve(job_id)])
        if not wait:
            return job
        changes = self._follower.changes([job.id], Deadline(None), ends_only=False)
        async with aclosing(changes):
            async for page in changes:
                if page and (job := page[0]).state == "running":
                    break
        return job

    async def copy_from(self, job: Job, source: str, target: str, rank: int) -> list[Unpacked]:
        """From a running job's container, or from an ended job's outputs."""
        if job.ended:
            return await OutputFetcher(self.artifacts, job, rank).get(source, target)
        return [await Copier(self.dialer, job.id, rank).get(source, target)]

    async def download(
        self, job_id: str, folder: Path, rank: int, only: str | None = None
    ) -> list[Unpacked]:
        if not (job := await self.job(job_id)).ended:
            raise Refused(f"Job {job.id} has not ended. Its state is {job.state}.")
        return await OutputFetcher(self.artifacts, job, rank).all(folder, only)

    async def run(
        self, job_id: str, command: Sequence[str], rank: int, stdin: bytes | None
    ) -> ExecResult:
        return await session.run(self.dialer, job_id, command, rank, stdin)
