"""What only a serving process knows of its contexts, and the line on which the monitor asks.

The answer comes from the process's event loop, so that it also proves that the loop turns.
Nothing is sent unless someone asks.
"""

import asyncio
import socket
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Literal

import orjson

Role = Literal["connecting", "standby", "active", "refused"]

_MAX_ANSWER = 2**24


@dataclass(frozen=True)
class Health:
    """One context in one process. `current` is whether its cache of the cluster is."""

    context: str
    role: Role
    current: bool = False
    watch_ages: dict[str, float] = field(default_factory=dict)
    api_requests: int = 0
    api_errors: dict[str, int] = field(default_factory=dict)

    @property
    def ready(self) -> bool:
        return self.current and self.role in ("standby", "active")


async def answer(line: socket.socket, take: Callable[[], list[Health]]) -> None:
    """The serving process's end. Returns if the monitor has gone."""
    reader, writer = await asyncio.open_connection(sock=line)
    with closing(writer), suppress(ConnectionError):
        while await reader.read(1):
            writer.write(orjson.dumps(take()) + b"\n")
            await writer.drain()


class HealthClient:
    """The monitor's end."""

    def __init__(self, line: socket.socket, contexts: Sequence[str]) -> None:
        self.contexts = contexts
        self._line = line
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._question: asyncio.Task[list[Health]] | None = None

    async def ask(self, patience: float) -> list[Health] | None:
        """None if the process is stuck. All who ask meanwhile share one question."""
        if self._question is None or self._question.done():
            self._question = asyncio.create_task(self._exchange())
        done, _ = await asyncio.wait([self._question], timeout=patience)
        return done.pop().result() if done else None

    async def _exchange(self) -> list[Health]:
        if self._streams is None:
            self._streams = await asyncio.open_connection(sock=self._line, limit=_MAX_ANSWER)
        reader, writer = self._streams
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            if not (reader.at_eof() or writer.is_closing()):
                writer.write(b"?")
                return [Health(**each) for each in orjson.loads(await reader.readuntil())]
        # A process that ends for any other cause takes the whole worker with it.
        return [Health(name, "refused") for name in self.contexts]
