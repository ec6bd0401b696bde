"""Waiting on a condition rather than for a time."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")

_INTERVAL = 0.03


def eventually(fn: Callable[[], T | None], timeout: float = 30) -> T:
    """The first truthy result of `fn`."""
    deadline = time.monotonic() + timeout
    while not (result := fn()):
        assert time.monotonic() < deadline, f"still {result!r} after {timeout:g} s"
        time.sleep(_INTERVAL)
    return result


async def eventually_async(
    fn: Callable[[], Awaitable[T | None] | T | None], timeout: float = 30
) -> T:
    """The same, without blocking the loop. `fn` may be plain or asynchronous."""
    deadline = time.monotonic() + timeout
    while True:
        answer = fn()
        result = await answer if inspect.isawaitable(answer) else answer
        if result:
            return result
        assert time.monotonic() < deadline, f"still {result!r} after {timeout:g} s"
        await asyncio.sleep(_INTERVAL)
