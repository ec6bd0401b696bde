"""Telling users that Redis is full, when no ordinary write gets through to say so."""

import asyncio
from typing import NoReturn

import structlog
from redis.asyncio import Redis
from redis.exceptions import OutOfMemoryError

from broker.store.connection import REDIS_FULL
from broker.store.keys import Keys

_POLL_SECONDS = 1.0
_REPORT_SECONDS = 10
_FULL = f"{REDIS_FULL}, so no job starts and outcomes may wait. Raise its maxmemory"
# A full Redis refuses to start a script with a `#!lua` line, unless the line has this flag.
_NOTHING = "#!lua\nreturn 0"
_REPORT = "#!lua flags=allow-oom\nredis.call('SET', KEYS[1], ARGV[1], 'EX', ARGV[2])"

_log = structlog.get_logger()


async def is_full(redis: Redis) -> bool:
    try:
        await redis.execute_command("EVAL", _NOTHING, 0)  # type: ignore[no-untyped-call]
    except OutOfMemoryError:
        return True
    return False


async def report_if_full(redis: Redis, keys: Keys, context: str) -> bool:
    if full := await is_full(redis):
        await _report(redis, keys, context, _FULL)
    return full


async def watch_memory(redis: Redis, keys: Keys, context: str) -> NoReturn:
    was_full = False
    while True:
        full = await report_if_full(redis, keys, context)
        if full and not was_full:
            _log.error(REDIS_FULL, remedy="raise its maxmemory; this worker then carries on")
        elif was_full and not full:
            _log.info("Redis has room again")
            await _report(redis, keys, context, "Redis has room again, and the worker is resuming")
        was_full = full
        await asyncio.sleep(_POLL_SECONDS)


async def _report(redis: Redis, keys: Keys, context: str, text: str) -> None:
    await redis.execute_command(
        "EVAL", _REPORT, 1, keys.context_error(context), text, _REPORT_SECONDS
    )  # type: ignore[no-untyped-call]
