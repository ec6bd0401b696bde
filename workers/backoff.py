"""Pauses between attempts at something that keeps failing."""

import asyncio
import random


class Backoff:
    """Each pause is twice the last, up to `most` seconds."""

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
