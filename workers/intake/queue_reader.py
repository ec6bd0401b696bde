"""Listing a queue's commands with their owners, without reading whole payloads."""

import re
import time

import orjson
from redis.asyncio import Redis

from broker.model.commands import MAX_COMMAND_BYTES
from broker.store.keys import ARQ_PAYLOAD, URGENT
from workers.intake.owner_queues import WaitingCommand

MAX_LISTED = 100_000
_AT_ONCE = 250
_START_BYTES = 512
# A quote inside the body is escaped, so these cannot match there.
_FUNCTION = re.compile(rb'[{,] ?"f": ?"(\w+)"')
_OWNER = re.compile(rb'[{,] ?"owner": ?"([^"\\]+)"')


class QueueReader:
    """Reads one queue. It looks at each payload only once."""

    def __init__(self, redis: Redis, queue: str) -> None:
        self._redis = redis
        self._queue = queue
        self._known: dict[bytes, WaitingCommand] = {}

    async def read(self) -> tuple[list[WaitingCommand], int]:
        """The commands that are due, in order, and how many of them are urgent."""
        async with self._redis.pipeline(transaction=False) as pipeline:
            pipeline.zrangebyscore(self._queue, URGENT, int(time.time() * 1000), 0, MAX_LISTED)
            pipeline.zcount(self._queue, URGENT, URGENT)
            pipeline.zrangebyscore(self._queue, "-inf", f"({URGENT}", 0, _AT_ONCE)
            ids, urgent, too_low = await pipeline.execute()
        if too_low:
            # arq never starts a job whose score is 0.
            await self._redis.zadd(self._queue, dict.fromkeys(too_low, URGENT), xx=True)
            return await self.read()
        new = [arq_id for arq_id in ids if arq_id not in self._known]
        for start in range(0, len(new), _AT_ONCE):
            await self._learn(new[start : start + _AT_ONCE])
        self._known = {arq_id: self._known[arq_id] for arq_id in ids}
        return list(self._known.values()), urgent

    async def _learn(self, ids: list[bytes]) -> None:
        keys = [ARQ_PAYLOAD.encode() + arq_id for arq_id in ids]
        async with self._redis.pipeline(transaction=False) as pipeline:
            for key in keys:
                pipeline.getrange(key, 0, _START_BYTES - 1)
                pipeline.strlen(key)
            answers = await pipeline.execute(raise_on_error=False)
        for arq_id, key, start, size in zip(ids, keys, answers[::2], answers[1::2], strict=True):
            if isinstance(start, Exception) or isinstance(size, Exception):
                if "WRONGTYPE" not in str(error := size if isinstance(start, bytes) else start):
                    raise error
                command = WaitingCommand(arq_id)
            elif (function := _FUNCTION.search(start)) and (owner := _OWNER.search(start)):
                name = owner[1].decode(errors="replace")
                command = WaitingCommand(arq_id, name, function[1].decode(), size)
            else:
                command = WaitingCommand(arq_id, *await self._parse(key, size), size)
            self._known[arq_id] = command

    async def _parse(self, key: bytes, size: int) -> tuple[str, str]:
        """The owner and the function, of a payload whose fields come in another order."""
        [payload] = await self._redis.mget(key) if size <= MAX_COMMAND_BYTES else [None]
        try:
            job = orjson.loads(payload or b"")
        except orjson.JSONDecodeError:
            return "", ""
        match job:
            case {"f": str(function), "a": [{"owner": str(owner)}]}:
                return owner[:_START_BYTES], function[:_START_BYTES]
        return "", ""
