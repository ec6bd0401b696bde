"""The only module that knows arq. One arq worker takes one queue's commands, one at a time.

Our loop stands in for arq's poll. It is woken by a push, and only ever offers arq the head of the
queue, so commands take effect in order however many workers there are.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn, get_args

import orjson
from arq import ArqRedis, Retry, Worker, func
from redis.exceptions import ResponseError

from broker.model.commands import MAX_COMMAND_BYTES, Function
from broker.store.address import Address
from broker.store.keys import ARQ_PAYLOAD, URGENT
from workers.wakeups import Wakeup

# For commands that were pushed with no wake-up message, or whose worker died.
_POLL_SECONDS = 0.5
# A dead worker's lock lasts this long. A handler that outlasts it runs twice, to no further effect.
_LOCK_SECONDS = 3
_POSTPONED_SECONDS = 15
_FUNCTIONS: tuple[str, ...] = get_args(Function)


@dataclass(frozen=True)
class QueueEntry:
    """One entry of a queue. `problem` is set if it is not even an arq job with one argument."""

    function: str = ""
    command: object = field(default=None, repr=False)
    problem: str = ""


class Postponed(Exception):
    """The command stays on its queue, for another worker or a later day."""


def entry_of(payload: bytes) -> QueueEntry:
    if len(payload) > MAX_COMMAND_BYTES:
        return QueueEntry(problem=f"it is larger than the limit of {MAX_COMMAND_BYTES:,} bytes")
    try:
        job = orjson.loads(payload)
    except orjson.JSONDecodeError:
        return QueueEntry(problem="it is not JSON")
    match job:
        case {"f": str(function), "a": [command]}:
            return QueueEntry(function, command)
    return QueueEntry(problem="it is not an arq job with a function `f` and one argument in `a`")


def _deserialize(payload: bytes) -> dict[str, Any]:
    """Never fails, and trusts no field: arq drops what it cannot read, or crashes on it."""
    entry = entry_of(payload)
    function = entry.function if entry.function in _FUNCTIONS else "unknown"
    return {"f": function, "a": [entry], "k": {}, "t": None, "et": 0}


class QueueWorker:
    """Serves one queue through arq.

    `handle` must be idempotent. If it raises, the command stays and `run` raises the same.
    """

    def __init__(
        self,
        address: Address,
        queue: str,
        wakeup: Wakeup,
        handle: Callable[[QueueEntry], Awaitable[None]],
    ) -> None:
        logging.getLogger("arq").setLevel(logging.CRITICAL)
        self._queue = queue
        self._wakeup = wakeup
        self._handle = handle
        self._failure: Exception | None = None
        self._redis = ArqRedis(address.pool(timeout=30, decode=False))
        self._arq = Worker(
            [func(self._take, name=name) for name in (*_FUNCTIONS, "unknown")],
            queue_name=queue,
            redis_pool=self._redis,
            handle_signals=False,
            job_timeout=10**8,
            max_tries=2**62,
            keep_result=0,
            job_serializer=lambda result: orjson.dumps(result, default=str),
            job_deserializer=_deserialize,
        )
        self._arq.in_progress_timeout_s = _LOCK_SECONDS

    async def run(self) -> NoReturn:
        try:
            while True:
                if not await self._serve_head():
                    await self._wakeup.wait(_POLL_SECONDS)
        finally:
            await self._close()

    async def _serve_head(self) -> bool:
        now = int(time.time() * 1000)
        due = await self._redis.zrangebyscore(self._queue, "-inf", now, 0, 1, withscores=True)
        if not due:
            return False
        [(arq_id, score)] = due
        if score < URGENT:
            # arq never starts a job whose score is 0.
            await self._redis.zadd(self._queue, {arq_id: URGENT}, xx=True)
            return True
        try:
            name = arq_id.decode()
        except UnicodeDecodeError:
            await self._discard(arq_id, "its arq id is not UTF-8")
            return True
        failed = self._arq.jobs_failed
        await self._arq.start_jobs([arq_id])
        if name not in self._arq.tasks:
            return False
        try:
            await asyncio.shield(self._arq.tasks[name])
        except ResponseError as error:
            if "WRONGTYPE" not in str(error) and "not an integer" not in str(error):
                raise
            await self._discard(arq_id, "its payload is not a string")
        del self._arq.tasks[name]
        if self._failure:
            raise self._failure
        if self._arq.jobs_failed > failed:
            await self._handle(QueueEntry(problem="the queue names it, but it has no payload"))
        return True

    async def _take(self, ctx: dict[Any, Any], *args: Any, **kwargs: Any) -> None:
        try:
            await self._handle(*args)
        except Postponed:
            raise Retry(defer=_POSTPONED_SECONDS) from None
        except Exception as error:
            # arq would take any other exception for the command's end.
            self._failure = error
            raise Retry from None

    async def _discard(self, arq_id: bytes, problem: str) -> None:
        await self._handle(QueueEntry(problem=problem))
        await self._redis.zrem(self._queue, arq_id)
        await self._redis.delete(ARQ_PAYLOAD.encode() + arq_id, b"arq:retry:" + arq_id)

    async def _close(self) -> None:
        # Cancelled, arq releases its lock and leaves the command on the queue.
        running = list(self._arq.tasks.values())
        for task in running:
            task.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                await asyncio.gather(*running, return_exceptions=True)
        await self._redis.aclose(close_connection_pool=True)
