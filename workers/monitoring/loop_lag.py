"""How long the event loop has kept a timer waiting, and so everything else as well."""

import asyncio
from collections import deque
from typing import NoReturn

TICK_SECONDS = 0.025
"""A stall may begin just after a tick, so its lag is up to this much shorter than the stall."""
# Prometheus needs a scrape at least this often, so some scrape sees every stall.
WINDOW_SECONDS = 300.0


class LoopLag:
    """The worst lag of the last five minutes. Reading resets nothing, so scrapers cannot clash."""

    def __init__(self) -> None:
        # The time and size of each lag that no later one has matched, so the worst comes first.
        self._peaks: deque[tuple[float, float]] = deque()

    @property
    def worst(self) -> float:
        return self._peaks[0][1] if self._peaks else 0.0

    async def measure(self) -> NoReturn:
        loop = asyncio.get_running_loop()
        while True:
            due = loop.time() + TICK_SECONDS
            await asyncio.sleep(TICK_SECONDS)
            now = loop.time()
            self._add(now, max(now - due, 0.0))

    def _add(self, now: float, lag: float) -> None:
        while self._peaks and self._peaks[-1][1] <= lag:
            self._peaks.pop()
        self._peaks.append((now, lag))
        while self._peaks[0][0] < now - WINDOW_SECONDS:
            self._peaks.popleft()
