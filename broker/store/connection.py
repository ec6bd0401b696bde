"""A client's way to Redis. Every exchange is safe to repeat, so a broken one is simply resent."""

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
    """`patience` is how long an outage may last, once Redis has answered at all."""

    def __init__(self, address: Address, patience: float) -> None:
        self.address = address
        self.keys = Keys(address.prefix)
        address.pool(timeout=patience)  # A bad URL is refused now, and not on first use.
        self._redis = PerLoop(lambda: address.connect(timeout=patience), Redis.aclose)
        self.longest_block = min(patience / 4, 5.0)
        self._patience = patience
        self._greeted = False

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
        deadline = time.monotonic() + self._patience
        pause = 0.02
        # A connection can die unnoticed, so the first try leaves time for one on a new connection.
        time_limit: float | None = self._patience / 2
        while True:
            try:
                if not self._greeted:
                    check_format(await self.redis.execute_command("HGET", self.keys.meta, "format"))  # type: ignore[no-untyped-call]
                    self._greeted = True
                async with asyncio.timeout(time_limit):
                    return await exchange()
            except BrokerError:
                raise
            except (exceptions.RedisError, OSError) as error:
                worth_waiting = self._greeted or isinstance(error, exceptions.BusyLoadingError)
                if not (is_outage(error) and worth_waiting and time.monotonic() < deadline):
                    raise explained(error, self.address) from None
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause, time_limit = min(pause * 2, 1.0), None


def check_format(stored: str | None) -> None:
    if stored is not None and int(stored) > FORMAT:
        raise Refused(
            f"Redis holds format {stored}, and this release knows formats up to {FORMAT}. "
            "Upgrade kube-broker."
        )


def is_outage(error: BaseException) -> bool:
    return isinstance(error, OUTAGES) and not isinstance(error, exceptions.AuthenticationError)


def explained(error: Exception, address: Address) -> BrokerError:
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
        refusal = f"Redis at {address} refused the request: {cause}."
        if "no permissions" in cause.lower():
            refusal += " Check the user in BROKER_REDIS_URL, and BROKER_PREFIX."
        return Refused(refusal)
    return Unreachable(
        f"Cannot reach Redis at {address} ({cause}). Set BROKER_REDIS_URL, or try the broker "
        "with `broker sandbox`."
    )
