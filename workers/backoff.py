"""Retrying something that keeps failing, with growing pauses."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

_T = TypeVar("_T")
_E = TypeVar("_E", bound=Exception)


class Backoff:
    """Pauses that double each time, from `first` up to `most` seconds."""

    def __init__(self, first: float = 0.1, most: float = 10.0) -> None:
        self._first = min(first, most)
        self._most = most
        self._next = self._first

    async def sleep(self) -> None:
        # Jittered, or everyone who saw the same outage would come back at the same moment.
        pause = self._next * random.uniform(0.5, 1.0)
        self._next = min(self._next * 2, self._most)
        await asyncio.sleep(pause)

    def reset(self) -> None:
        self._next = self._first


async def retry(
    call: Callable[[], Awaitable[_T]],
    on_error: Callable[[_E], Awaitable[object]],
    *,
    errors: type[_E],
    backoff: Backoff | None = None,
) -> _T:
    """Repeats `call` until it succeeds. `on_error` hears of each failure, and raises to give up."""
    backoff = backoff or Backoff()
    while True:
        try:
            return await call()
        except errors as error:
            await on_error(error)
        await backoff.sleep()
