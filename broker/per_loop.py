"""A value for each event loop, so that one client can serve several loops."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar

_T = TypeVar("_T")


class PerLoop(Generic[_T]):
    """One value for each event loop, made on first use and closed when `asyncio.run` ends.

    Sockets, locks and tasks work only in the loop that first used them.
    """

    def __init__(self, make: Callable[[], _T], close: Callable[[_T], Awaitable[None]]) -> None:
        self._make = make
        self._close = close
        self._values: dict[asyncio.AbstractEventLoop, tuple[_T, AsyncGenerator[None, None]]] = {}

    def get(self) -> _T:
        loop = asyncio.get_running_loop()
        if loop not in self._values:
            for other in list(self._values):
                if other.is_closed():
                    self._values.pop(other, None)
            value = self._make()
            self._values[loop] = value, _when_loop_ends(partial(self._close, value))
        return self._values[loop][0]

    async def close(self) -> None:
        """Closes the running loop's value."""
        if entry := self._values.pop(asyncio.get_running_loop(), None):
            await entry[1].aclose()


def _when_loop_ends(action: Callable[[], Awaitable[None]]) -> AsyncGenerator[None, None]:
    """A loop closes its unfinished generators as it shuts down, and offers no other hook."""

    async def wait_for_the_end() -> AsyncGenerator[None, None]:
        try:
            yield
        finally:
            await action()

    generator = wait_for_the_end()
    with suppress(StopIteration):
        generator.asend(None).send(None)
    return generator
