"""Reads jobs' logs as the user who runs the dashboard, under the checks of `broker logs`."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from broker.dashboard.auth import TOKEN_VARIABLE
from broker.errors import BrokerError, Refused, Unreachable
from broker.model.records import LogLine
from broker.query.following import Follower
from broker.query.jobs import JobReader
from broker.remote.access import RemoteAccess
from broker.store.connection import Connection
from broker.store.signing_key import KeyFile
from broker.terminal_text import as_shown

_TAIL = 1000
_WORKER_SECONDS = 10.0
# Opening one holds a Redis connection, and the rest of the page must not run out of them.
_MAX_OPEN = 32
_NO_TUNNEL = (
    "Its Redis user may read saved logs only. To read a running job's log, the dashboard needs "
    "the Redis user broker-client."
)


class LogFeed:
    """Streams logs to the dashboard's visitors."""

    def __init__(
        self, connection: Connection, reader: JobReader, owner: str, *, has_token: bool
    ) -> None:
        """`has_token` says that visitors must sign in with the token."""
        self.owner = owner
        # Loopback is open to every account on the machine, and the key's file is not.
        self.hidden = KeyFile().read() is not None and not has_token
        self._follower = Follower(connection, reader)
        self._remote = RemoteAccess(
            connection, reader, self._follower, owner, None, _WORKER_SECONDS
        )
        self._open = 0

    async def close(self) -> None:
        await self._remote.close()
        await self._follower.close()

    async def messages(
        self, job_id: str, attempt: int, rank: int | None
    ) -> AsyncGenerator[dict[str, Any], None]:
        """Lines until the attempt ends. The last message is `end`, `refused` or `error`."""
        self._open += 1
        try:
            if self.hidden:
                raise Refused(
                    "The dashboard holds a signing key, and anyone on its machine can open it. "
                    f"Start it with {TOKEN_VARIABLE} to see logs."
                )
            if self._open > _MAX_OPEN:
                raise Unreachable(f"The dashboard is already showing {_MAX_OPEN} logs.")
            pages = self._remote.logs.pages(job_id, True, _TAIL, rank, attempt, True)
            async with aclosing(pages):
                async for page in pages:
                    yield {"lines": list(map(_row, page))}
            yield {"end": True}
        except Refused as error:
            why = _NO_TUNNEL if "no permissions" in str(error).lower() else error
            yield {"refused": f"This dashboard reads logs as {self.owner}. {why}"}
        except BrokerError as error:
            yield {"error": str(error)}
        finally:
            self._open -= 1


def _row(line: LogLine) -> tuple[object, ...]:
    # An inner bar ends its line by moving the cursor back up.
    is_bar = line.bar or line.text.rstrip("\r").endswith("\x1b[A")
    return line.rank, as_shown(line.text), line.notice, line.time, is_bar
