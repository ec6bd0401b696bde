"""Finding the commands that stop their workers, so that they can be set aside."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from redis.exceptions import RedisError

from broker.model.commands import Command
from workers.ledger.command_log import CommandLog

MAX_TRIES = 4

# Their senders wait for seconds only and can ask again, so every unfinished try counts.
_QUESTIONS = ("fit", "render", "tunnel", "download")
# These wait for Kubernetes for as long as it takes, so a worker's death says nothing about them.
_NEVER_SET_ASIDE = ("secret_put", "secret_delete")
_AGAIN_SECONDS = 1.0


class TooManyTries(Exception):
    """The command must not be tried again."""


@dataclass
class _Process:
    token: str = field(default_factory=lambda: secrets.token_hex(8))
    repeating: asyncio.Lock = field(default_factory=asyncio.Lock)
    reports: set[asyncio.Task[None]] = field(default_factory=set)


_processes: WeakKeyDictionary[asyncio.AbstractEventLoop, _Process] = WeakKeyDictionary()


@asynccontextmanager
async def counted_try(
    log: CommandLog, function: str, command: Command, number: int
) -> AsyncIterator[None]:
    """Wraps the try with this `number`, counted from 1. Raises `TooManyTries` in its place.

    From the second try on, the process notes itself in Redis, and removes the note if it outlives
    the try in any way. So only deaths count, and never an orderly stop or an outage. A process
    repeats one command at a time, so that a command is not blamed for its neighbour.
    """
    if number == 1 or function in _NEVER_SET_ASIDE:
        yield
        return
    if function in _QUESTIONS and number > MAX_TRIES:
        raise TooManyTries
    process = _processes.setdefault(asyncio.get_running_loop(), _Process())
    async with process.repeating:
        try:
            if 1 + await log.begin_try(command, process.token) >= MAX_TRIES:
                raise TooManyTries
            yield
        finally:
            report = asyncio.create_task(_report_survival(log, command, process.token))
            process.reports.add(report)
            report.add_done_callback(process.reports.discard)
            await asyncio.wait([report], timeout=_AGAIN_SECONDS)


async def _report_survival(log: CommandLog, command: Command, token: str) -> None:
    while True:
        with suppress(RedisError, OSError):
            return await log.end_try(command, token)
        await asyncio.sleep(_AGAIN_SECONDS)
