"""Waiting on a condition rather than for a time."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")

# Only a test that fails waits this long, so it allows for a very busy machine.
TIMEOUT = 60


def eventually(fn: Callable[[], T | None], timeout: float = TIMEOUT) -> T:
    """The first truthy result of `fn`."""
    began = time.monotonic()
    while not (result := fn()):
        time.sleep(_pause(began, timeout, result))
    return result


async def eventually_async(
    fn: Callable[[], Awaitable[T | None] | T | None], timeout: float = TIMEOUT
) -> T:
    """The same, without blocking the loop. `fn` may be plain or asynchronous."""
    began = time.monotonic()
    while True:
        answer = fn()
        result = await answer if inspect.isawaitable(answer) else answer
        if result:
            return result
        await asyncio.sleep(_pause(began, timeout, result))


def _pause(began: float, timeout: float, result: object) -> float:
    """It grows with the wait, since asking takes processor time from the other tests."""
    waited = time.monotonic() - began
    assert waited < timeout, f"still {result!r} after {timeout:g} s"
    return min(0.02 + waited / 5, 0.15)
