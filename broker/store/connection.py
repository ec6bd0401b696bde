"""A client's connection to Redis. Every request is safe to repeat, so a failed one is resent."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, TypeVar

from redis import exceptions
from redis.asyncio import Redis

from broker.errors import BrokerError, Refused, Unreachable
from broker.per_loop import PerLoop
from broker.store.address import Address
from broker.store.keys import FORMAT, Keys

_T = TypeVar("_T")

RedisCommand = tuple[Any, ...]

DEFAULT_TIMEOUT = 30.0
OUTAGES = (exceptions.ConnectionError, exceptions.TimeoutError, exceptions.ReadOnlyError, OSError)
REDIS_FULL = "Redis is full"
"""Starts what a worker says of its context while Redis is at its `maxmemory`."""


class Connection:
    """Sends commands to Redis, and retries them through an outage.

    `timeout` is how long an outage may last, once Redis has answered at all.
    """

    def __init__(self, address: Address, timeout: float) -> None:
        self.address = address
        self.keys = Keys(address.prefix)
        address.pool(timeout=timeout)  # A bad URL is refused now, and not on first use.
        self._redis = PerLoop(lambda: address.connect(timeout=timeout), Redis.aclose)
        self.max_block_seconds = min(timeout / 4, 5.0)
        self._timeout = timeout
        self._format_checked = False

    @property
    def redis(self) -> Redis:
        return self._redis.get()

    async def close(self) -> None:
        await self._redis.close()

    async def one(self, *command: Any) -> Any:
        return await self.call(lambda: self.redis.execute_command(*command))  # type: ignore[no-untyped-call]

    async def many(self, commands: Iterable[RedisCommand], *, atomic: bool = False) -> list[Any]:
        listed = list(commands)

        async def send(transaction: bool) -> list[Any]:
            async with self.redis.pipeline(transaction=transaction) as pipeline:
                for command in listed:
                    pipeline.execute_command(*command)
                return list(await pipeline.execute())

        async def read() -> list[Any]:
            try:
                return await send(atomic)
            except exceptions.OutOfMemoryError:
                # A full Redis refuses a transaction even of reads. Little changes while it is full.
                return await send(False)

        return await self.call(read) if listed else []

    async def script(self, source: str, arguments: Sequence[Any]) -> Any:
        return await self.call(lambda: self.redis.register_script(source)(args=arguments))

    async def call(self, exchange: Callable[[], Awaitable[_T]]) -> _T:
        deadline = time.monotonic() + self._timeout
        backoff = 0.02
        # A connection can die unnoticed, so the first try leaves time for one on a new connection.
        time_limit: float | None = self._timeout / 2
        while True:
            try:
                if not self._format_checked:
                    check_format(await self.redis.execute_command("HGET", self.keys.meta, "format"))  # type: ignore[no-untyped-call]
                    self._format_checked = True
                async with asyncio.timeout(time_limit):
                    return await exchange()
            except BrokerError:
                raise
            except (exceptions.RedisError, OSError) as error:
                worth_waiting = self._format_checked or isinstance(
                    error, exceptions.BusyLoadingError
                )
                if not (is_outage(error) and worth_waiting and time.monotonic() < deadline):
                    raise explained(error, self.address) from None
            await asyncio.sleep(backoff * random.uniform(0.5, 1))
            backoff, time_limit = min(backoff * 2, 1.0), None


def check_format(stored: str | None) -> None:
    if stored is not None and int(stored) > FORMAT:
        raise Refused(
            f"Redis holds format {stored}, and this release knows formats up to {FORMAT}. "
            "Upgrade kube-broker."
        )


def is_outage(error: BaseException) -> bool:
    return isinstance(error, OUTAGES) and not isinstance(error, exceptions.AuthenticationError)


def explained(error: Exception, address: Address) -> BrokerError:
    """One of redis-py's errors as one of ours, with advice."""
    # Errors from a pipeline quote the command first.
    cause = str(error).rpartition("caused error: ")[2].rstrip(".") or "no answer"
    if isinstance(error, exceptions.AuthenticationError):
        return Unreachable(
            f"Redis at {address} refused the user name or password. Check BROKER_REDIS_URL."
        )
    if isinstance(error, exceptions.OutOfMemoryError):
        return Refused(
            f"{REDIS_FULL}: {address} has reached its maxmemory, and refused the request. "
            "Ask its administrator to raise maxmemory, then try again."
        )
    if isinstance(error, exceptions.ResponseError) and not is_outage(error):
        message = f"Redis at {address} refused the request: {cause}."
        if "no permissions" in cause.lower():
            message += " Check the user in BROKER_REDIS_URL, and BROKER_PREFIX."
        return Refused(message)
    return Unreachable(
        f"Cannot reach Redis at {address} ({cause}). Set BROKER_REDIS_URL, or try the broker "
        "with `broker sandbox`."
    )
