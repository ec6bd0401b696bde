"""The health of a process's contexts, and the socket on which the monitor asks for it.

The answer comes from the process's event loop, so it also proves that the loop is running.
Nothing is sent unless someone asks.
"""

import asyncio
import socket
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from typing import Literal

import orjson

from workers.monitoring.loop_lag import LoopLag

Role = Literal["connecting", "standby", "active", "refused"]

_MAX_BYTES = 2**24


@dataclass(frozen=True)
class Health:
    """The state of one context in one process. `current` is true if its cache is up to date."""

    context: str
    role: Role
    current: bool = False
    watch_ages: dict[str, float] = field(default_factory=dict)
    api_requests: int = 0
    api_errors: dict[str, int] = field(default_factory=dict)
    pods_forbidden: int = 0
    loop_lag: float = 0.0

    @property
    def ready(self) -> bool:
        return self.current and self.role in ("standby", "active")


async def answer(sock: socket.socket, read_health: Callable[[], list[Health]]) -> None:
    """Answers the monitor's requests, in the serving process. Returns if the monitor has gone."""
    reader, writer = await asyncio.open_connection(sock=sock)
    lag = LoopLag()
    measuring = asyncio.create_task(lag.measure())
    try:
        with closing(writer), suppress(ConnectionError):
            while await reader.read(1):
                health = [replace(each, loop_lag=lag.worst) for each in read_health()]
                writer.write(orjson.dumps(health) + b"\n")
                await writer.drain()
    finally:
        measuring.cancel()


class HealthClient:
    """Asks one serving process for its health."""

    def __init__(self, sock: socket.socket, contexts: Sequence[str]) -> None:
        self.contexts = contexts
        self._socket = sock
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._request: asyncio.Task[list[Health]] | None = None

    async def ask(self, timeout: float) -> list[Health] | None:
        """None if the process is stuck. Concurrent callers share one request."""
        if self._request is None or self._request.done():
            self._request = asyncio.create_task(self._exchange())
        done, _ = await asyncio.wait([self._request], timeout=timeout)
        return done.pop().result() if done else None

    async def _exchange(self) -> list[Health]:
        if self._streams is None:
            self._streams = await asyncio.open_connection(sock=self._socket, limit=_MAX_BYTES)
        reader, writer = self._streams
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            if not (reader.at_eof() or writer.is_closing()):
                writer.write(b"?")
                return [Health(**each) for each in orjson.loads(await reader.readuntil())]
        # A process that ends for any other cause takes the whole worker with it.
        return [Health(name, "refused") for name in self.contexts]
