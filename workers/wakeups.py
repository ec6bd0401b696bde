"""Waking a loop that has work, with a timer only for deadlines."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import Generic, NoReturn, ParamSpec

from redis.asyncio import Redis

from broker.store.keys import Keys

_QUIET_SECONDS = 10
_P = ParamSpec("_P")


class Wakeup:
    """Wakes one waiting task. Notifications that come while it is busy count as one."""

    __slots__ = ("_notified", "_waiter")

    def __init__(self) -> None:
        self._notified = False
        self._waiter: asyncio.Future[None] | None = None

    def notify(self) -> None:
        self._notified = True
        self._wake()

    async def wait(self, timeout: float | None = None) -> bool:
        """For one waiter at a time. False if the time ran out first."""
        if not self._notified:
            loop = asyncio.get_running_loop()
            self._waiter = loop.create_future()
            timer = None if timeout is None else loop.call_later(timeout, self._wake)
            try:
                await self._waiter
            finally:
                self._waiter = None
                if timer:
                    timer.cancel()
        notified, self._notified = self._notified, False
        return notified

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


class Signal(Generic[_P]):
    """Calls whichever functions are connected to it, in the order of their connecting."""

    def __init__(self) -> None:
        self._receivers: list[Callable[_P, object]] = []

    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> None:
        for receiver in self._receivers:
            receiver(*args, **kwargs)

    @contextmanager
    def connected(self, receiver: Callable[_P, object]) -> Iterator[None]:
        self._receivers.append(receiver)
        try:
            yield
        finally:
            self._receivers.remove(receiver)


class Topic(StrEnum):
    """What the Lua scripts wake workers for. They know each as TOPIC_ and its name."""

    LINES = "lines"
    TIMERS = "timers"
    STOPPING = "stopping"
    LEASE = "lease"
    RULES = "rules"


class WakeupListener:
    """Passes on Redis's wake-up messages. They can be lost, so waiters also use a timeout."""

    def __init__(self) -> None:
        self._wakeups: defaultdict[str, Wakeup] = defaultdict(Wakeup)

    def of(self, topic: Topic, context: str = "") -> Wakeup:
        return self._wakeups[f"{topic}:{context}" if context else topic]

    def of_queue(self, queue: str) -> Wakeup:
        """Notified when a client pushes a command onto this queue."""
        return self._wakeups[queue]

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
