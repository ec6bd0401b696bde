"""The job behind `broker shell`. It lasts while a client shows that it is attached."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from broker.errors import BrokerError
from broker.remote import session
from broker.remote.dialer import Dialer

MIN_IDLE_SECONDS = 5
MARK = "BROKER_SHELL_IDLE"
"""The variable that holds the job's idle time, and tells it from other jobs."""
LOGIN = ("sh", "-c", 'export TERM="${TERM:-xterm}"; exec "$(command -v bash || echo sh)"')

_HEARTBEAT_SECONDS = 2.0
# A runtime may leave a shell running when its connection breaks, so only the client can tell.
_FILE = "file=${TMPDIR:-/tmp}/.broker-shell\n"
_RUN = f"""[ "$RANK" = 0 ] || exit 0
{_FILE}idle=0
until [ -e "$file.exit" ]; do
  sleep 1
  if [ -s "$file" ]; then : >"$file"; idle=0; else idle=$((idle + 1)); fi
  [ $idle -lt "${MARK}" ] || {{ echo "Nobody was attached for $idle seconds."; break; }}
done
"""
_HEARTBEAT = ("sh", "-c", _FILE + 'while read -r _; do echo >"$file"; done')
_EXIT = ("sh", "-c", _FILE + ': >"$file.exit"')


def fields_of(idle: float) -> dict[str, object]:
    return {"name": "shell", "run": _RUN, "envs": {MARK: str(math.ceil(idle))}}


@asynccontextmanager
async def attached(dialer: Dialer, job_id: str) -> AsyncIterator[None]:
    async def beats() -> AsyncIterator[bytes]:
        while True:
            yield b"\n"
            await asyncio.sleep(_HEARTBEAT_SECONDS)

    async def keep() -> None:
        ignore = session.into(bytearray(), 0)
        while True:
            with suppress(BrokerError):
                async with session.start(dialer, job_id, command=_HEARTBEAT, stdin=True) as remote:
                    await remote.relay(beats(), ignore, ignore)
            await asyncio.sleep(_HEARTBEAT_SECONDS)

    task = asyncio.create_task(keep())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def end(dialer: Dialer, job_id: str) -> None:
    await session.run(dialer, job_id, _EXIT)
