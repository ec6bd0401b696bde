"""Sharing the event loop between owners during work whose size they choose.

    for job in jobs:
        await take_turn(owner)
        compute(job)

Such work runs in slices of a few milliseconds, one owner after another. Between two slices the
loop does everything else, such as renewing the lease and starting other owners' jobs.
"""

import asyncio
import time
from collections import deque
from weakref import WeakKeyDictionary

_SLICE_SECONDS = 0.003
# A step of other work takes several turns of the loop, so a full slice is followed by a gap.
_GAP_SHARE = 0.25


class _Slicer:
    def __init__(self) -> None:
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}
        self._busy = False
        self._holder = ""
        self._began: float | None = None

    async def take(self, owner: str) -> None:
        if self._busy:
            unspent = self._began and time.perf_counter() < self._began + _SLICE_SECONDS
            if unspent and (owner == self._holder or not self._waiting):
                return
            await self._wait(owner)
        self._busy, self._holder, self._began = True, owner, time.perf_counter()
        asyncio.get_running_loop().call_soon(self._end_slice, self._began)

    async def _wait(self, owner: str) -> None:
        turn = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(owner, deque()).append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self._grant_next()
            raise

    def _end_slice(self, began: float) -> None:
        self._began, used = None, time.perf_counter() - began
        if used < _SLICE_SECONDS:
            self._grant_next()
        else:
            asyncio.get_running_loop().call_later(used * _GAP_SHARE, self._grant_next)

    def _grant_next(self) -> None:
        while self._waiting:
            owner = next(iter(self._waiting))
            turns = self._waiting.pop(owner)
            turn = turns.popleft()
            if turns:
                self._waiting[owner] = turns
            if not turn.cancelled():
                turn.set_result(None)
                return
        self._busy = False


_slicers: WeakKeyDictionary[asyncio.AbstractEventLoop, _Slicer] = WeakKeyDictionary()


async def take_turn(owner: str) -> None:
    """Returns when it is the owner's turn to compute. That is at once while the loop is idle."""
    loop = asyncio.get_running_loop()
    await (_slicers.get(loop) or _slicers.setdefault(loop, _Slicer())).take(owner)
