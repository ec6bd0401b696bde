"""The client's access to jobs' logs and containers. It is imported on first use."""

import os
from collections.abc import Sequence

from broker.model.records import ExecResult
from broker.query.following import Follower
from broker.query.jobs import JobReader
from broker.query.tails import TailReader
from broker.remote import session
from broker.remote.dialer import Dialer
from broker.remote.logs import LogReader
from broker.store.connection import Connection
from broker.store.signing_key import KeyFile
from broker.submit.outbox import Outbox


class RemoteAccess:
    """One client's log reader, and the dialer that opens its tunnels."""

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
        tails = TailReader(connection, reader, owner, KeyFile(signing_key))
        self.logs = LogReader(reader, follower, self.dialer, tails)

    async def close(self) -> None:
        await self.dialer.close()

    async def run(
        self, job_id: str, command: Sequence[str], rank: int, stdin: bytes | None
    ) -> ExecResult:
        return await session.run(self.dialer, job_id, command, rank, stdin)
