"""All of one client's ways into jobs. It is imported on first use."""

import os
from collections.abc import Sequence

from broker.access import remote
from broker.access.dialing import Dialer
from broker.access.logs import LogReader
from broker.model.records import ExecResult
from broker.store.connection import Connection
from broker.store.following import Follower
from broker.store.jobs import JobReader
from broker.store.key_file import KeyFile
from broker.store.outbox import Outbox
from broker.store.tails import Tails


class Entrance:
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
        tails = Tails(connection, reader, owner, KeyFile(signing_key))
        self.logs = LogReader(reader, follower, self.dialer, tails)

    async def close(self) -> None:
        await self.dialer.close()

    async def run(
        self, job_id: str, command: Sequence[str], rank: int, stdin: bytes | None
    ) -> ExecResult:
        return await remote.run(self.dialer, job_id, command, rank, stdin)
