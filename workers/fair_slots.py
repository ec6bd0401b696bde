"""Sharing a few slots, such as the connections to an API server, between owners."""

import asyncio
from collections import deque
from contextvars import ContextVar

current_owner = ContextVar("current_owner", default="")
"""Whose work this task does. The tasks that it starts inherit that. Empty for the worker's own."""


class FairSlots:
    """A semaphore whose free slots go to the waiting owners in turn, however many each wants."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}

    async def __aenter__(self) -> None:
        await self.acquire(current_owner.get())

    async def __aexit__(self, *_: object) -> None:
        self.release()

    async def acquire(self, owner: str) -> None:
        if self._free:
            self._free -= 1
            return
        slot = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(owner, deque()).append(slot)
        try:
            await slot
        except asyncio.CancelledError:
            if not slot.cancelled():
                self.release()
            raise

    def release(self) -> None:
        while self._waiting:
            owner = next(iter(self._waiting))
            slots = self._waiting.pop(owner)
            slot = slots.popleft()
            if slots:
                self._waiting[owner] = slots
            if not slot.cancelled():
                slot.set_result(None)
                return
        self._free += 1
