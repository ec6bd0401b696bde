"""The only module that knows arq. One arq worker takes one queue's commands.

Our loop stands in for arq's poll. It is woken by a push, and only ever offers arq the first command
of an owner. So each owner's commands take effect in order however many workers there are, and a
slow command holds up only its own owner.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NoReturn, get_args

import orjson
from arq import ArqRedis, Retry, Worker, func
from arq.constants import in_progress_key_prefix, retry_key_prefix
from redis.exceptions import ResponseError

from broker.model.commands import Function
from broker.store.address import Address
from broker.store.keys import ARQ_PAYLOAD
from workers.intake.entries import Postponed, QueueEntry, entry_of
from workers.intake.owner_queues import MAX_RUNNING, OwnerQueues, WaitingCommand
from workers.intake.queue_reader import QueueReader
from workers.wakeups import Wakeup

# For commands that were pushed with no wake-up message, or whose worker died.
_POLL_SECONDS = 0.5
# A long queue is listed less often, so that listing it takes a small share of the time.
_PAUSE_PER_LISTED, _MAX_PAUSE_SECONDS = 5e-5, 0.4
# A dead worker's lock lasts this long. A handler that loses it runs twice, to no further effect.
_LOCK_SECONDS = 3
_RENEW_SECONDS = 1
_POSTPONED_SECONDS = 15
_FUNCTIONS: tuple[str, ...] = get_args(Function)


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
        acts_for_others: Callable[[str], bool] = lambda _: False,
    ) -> None:
        logging.getLogger("arq").setLevel(logging.CRITICAL)
        self._queue = queue
        self._wakeup = wakeup
        self._handle = handle
        self._failure: Exception | None = None
        self._redis = ArqRedis(address.pool(timeout=30, decode=False))
        self._reader = QueueReader(self._redis, queue)
        self._queues = OwnerQueues(acts_for_others)
        self._followers: set[asyncio.Task[None]] = set()
        self._taken: set[str] = set()
        self._arq = Worker(
            [func(self._take, name=name) for name in (*_FUNCTIONS, "unknown")],
            queue_name=queue,
            redis_pool=self._redis,
            handle_signals=False,
            max_jobs=2 * MAX_RUNNING,
            job_timeout=10**8,
            max_tries=2**62,
            keep_result=0,
            job_serializer=lambda result: orjson.dumps(result, default=str),
            job_deserializer=_deserialize,
        )
        self._arq.in_progress_timeout_s = _LOCK_SECONDS

    async def run(self) -> NoReturn:
        clock = asyncio.get_running_loop().time
        outdated, read_at, renew_at = True, 0.0, 0.0
        try:
            while not self._failure:
                if outdated and clock() >= read_at:
                    commands, urgent = await self._reader.read()
                    self._queues.replace(commands, urgent)
                    pause = min(len(commands) * _PAUSE_PER_LISTED, _MAX_PAUSE_SECONDS)
                    outdated, read_at = False, clock() + pause
                if clock() >= renew_at:
                    renew_at = clock() + _RENEW_SECONDS
                    await self._renew_locks()
                if self._failure:
                    break
                if command := self._queues.take():
                    outdated |= await self._start(command)
                else:
                    await self._wakeup.wait(read_at - clock() if outdated else _POLL_SECONDS)
                    outdated = True
            raise self._failure
        finally:
            await self._close()

    async def _start(self, command: WaitingCommand) -> bool:
        """False if another worker has the command."""
        arq_id = command.arq_id
        try:
            name = arq_id.decode()
        except UnicodeDecodeError:
            await self._discard(arq_id, "its arq id is not UTF-8")
            self._queues.done(command)
            return True
        if name not in self._arq.tasks:
            await self._arq.start_jobs([arq_id])
            if name in self._arq.tasks:
                follower = asyncio.create_task(self._follow(command, name))
                self._followers.add(follower)
                follower.add_done_callback(self._followers.discard)
                return True
        if await self._redis.zscore(self._queue, arq_id) is None:
            self._queues.done(command)
            return True
        self._queues.skip(command)
        return False

    async def _follow(self, command: WaitingCommand, name: str) -> None:
        try:
            try:
                await asyncio.shield(self._arq.tasks[name])
                if name not in self._taken:
                    problem = "the queue names it, but it has no payload"
                    await self._handle(QueueEntry(problem=problem))
            except ResponseError as error:
                if "WRONGTYPE" not in str(error) and "not an integer" not in str(error):
                    raise
                await self._discard(command.arq_id, "its payload is not a string")
        except Exception as error:
            self._failure = self._failure or error
        del self._arq.tasks[name]
        self._taken.discard(name)
        self._queues.done(command)
        self._wakeup.notify()

    async def _renew_locks(self) -> None:
        async with self._redis.pipeline(transaction=False) as pipeline:
            for name in self._arq.tasks:
                pipeline.expire(in_progress_key_prefix + name, _LOCK_SECONDS)
            await pipeline.execute()

    async def _take(self, ctx: dict[Any, Any], *args: Any, **kwargs: Any) -> None:
        self._taken.add(ctx["job_id"])
        try:
            await self._handle(replace(args[0], try_number=ctx["job_try"]))
        except Postponed:
            raise Retry(defer=_POSTPONED_SECONDS) from None
        except Exception as error:
            # arq would take any other exception for the command's end.
            self._failure = self._failure or error
            raise Retry from None

    async def _discard(self, arq_id: bytes, problem: str) -> None:
        await self._handle(QueueEntry(problem=problem))
        await self._redis.zrem(self._queue, arq_id)
        await self._redis.delete(*(p.encode() + arq_id for p in (ARQ_PAYLOAD, retry_key_prefix)))

    async def _close(self) -> None:
        # Cancelled, arq releases its lock and leaves the command on the queue.
        running = [*self._followers, *self._arq.tasks.values()]
        for task in running:
            task.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                await asyncio.gather(*running, return_exceptions=True)
        await self._redis.aclose(close_connection_pool=True)
