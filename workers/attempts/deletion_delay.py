"""Putting off the deletion of ended pods while new pods are being created.

An ended pod holds no GPU, and deleting it costs the API server about as much as creating one.
"""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from workers.clock import Clock

MAX_DELAY_SECONDS = 20.0
_QUIET_SECONDS = 0.5
_DELETIONS_AT_ONCE = 16


class DeletionDelay:
    """Lets deletions through a few at a time, once no pod has been created for a moment."""

    def __init__(self, clock: Clock) -> None:
        self._now = clock.monotonic
        self._quiet_at = -math.inf
        self._slots = asyncio.Semaphore(_DELETIONS_AT_ONCE)

    def on_pod_created(self) -> None:
        self._quiet_at = self._now() + _QUIET_SECONDS

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """After the longest delay it needs no slot, so that a steady stream leaves no backlog."""
        async with AsyncExitStack() as slot:
            with suppress(TimeoutError):
                async with asyncio.timeout(MAX_DELAY_SECONDS):
                    await slot.enter_async_context(self._slots)
                    while (seconds := self._quiet_at - self._now()) > 0:
                        await asyncio.sleep(max(seconds, 0.01))
            yield
