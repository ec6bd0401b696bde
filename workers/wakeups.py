"""Waking a loop that has work, with a timer only for deadlines."""

import asyncio
from collections import defaultdict
from typing import NoReturn

from redis.asyncio import Redis

from broker.store.keys import Keys

_QUIET_SECONDS = 10


class Wakeup:
    """Rings that come while nobody waits count as one."""

    __slots__ = ("_rung", "_waiter")

    def __init__(self) -> None:
        self._rung = False
        self._waiter: asyncio.Future[None] | None = None

    def notify(self) -> None:
        self._rung = True
        self._wake()

    async def wait(self, timeout: float | None = None) -> bool:
        """For one waiter at a time. False if the time ran out first."""
        if not self._rung:
            loop = asyncio.get_running_loop()
            self._waiter = loop.create_future()
            timer = None if timeout is None else loop.call_later(timeout, self._wake)
            try:
                await self._waiter
            finally:
                self._waiter = None
                if timer:
                    timer.cancel()
        rung, self._rung = self._rung, False
        return rung

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


class WakeupListener:
    """Redis's wake-up messages, by their text. They can be lost, so waiters also use a timeout."""

    def __init__(self) -> None:
        self._wakeups: defaultdict[str, Wakeup] = defaultdict(Wakeup)

    def __getitem__(self, message: str) -> Wakeup:
        return self._wakeups[message]

    async def listen(self, redis: Redis, keys: Keys) -> NoReturn:
        async with redis.pubsub() as subscription:
            await subscription.subscribe(keys.pushed, keys.wake)
            silent = False
            while True:
                message = await subscription.get_message(timeout=_QUIET_SECONDS)
                if message is None:
                    if silent:
                        raise TimeoutError("Redis did not answer a ping")
                    await subscription.ping()
                elif message["type"] == "subscribe":
                    for wakeup in self._wakeups.values():
                        wakeup.notify()
                elif message["type"] == "message" and message["data"] in self._wakeups:
                    self._wakeups[message["data"]].notify()
                silent = message is None
