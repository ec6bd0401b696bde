"""Sharing the event loop between owners during work whose size they choose.

    for job in jobs:
        await take_turn(owner)
        compute(job)

Such work runs in slices of a few milliseconds, one owner after another. Between two slices the
loop does everything else, such as renewing the lease and starting other owners' jobs.
"""

import asyncio
import time
from collections import OrderedDict, deque
from itertools import islice
from weakref import WeakKeyDictionary

_SLICE_SECONDS = 0.003
# A step of other work takes several turns of the loop, so a full slice is followed by a gap.
_GAP_SHARE = 0.25
_WOKEN_AT_ONCE = 16


class _Slicer:
    def __init__(self) -> None:
        self._waiting: OrderedDict[str, deque[asyncio.Future[None]]] = OrderedDict()
        self._busy = False
        self._holder = ""
        self._began: float | None = None

    async def take(self, owner: str) -> None:
        if not self._busy:
            self._open_slice()
        elif not (self._has_time_left() and (owner == self._holder or not self._waiting)):
            await self._wait(owner, first=False)
            # Several are woken for one slice, since most need only a small part of it.
            while self._began and not self._has_time_left():
                await self._wait(owner, first=True)
        self._holder, self._began = owner, self._began or time.perf_counter()

    def _has_time_left(self) -> bool:
        return self._began is not None and time.perf_counter() < self._began + _SLICE_SECONDS

    async def _wait(self, owner: str, *, first: bool) -> None:
        turn = asyncio.get_running_loop().create_future()
        turns = self._waiting.setdefault(owner, deque())
        if first:
            turns.appendleft(turn)
            self._waiting.move_to_end(owner, last=False)
        else:
            turns.append(turn)
        await turn

    def _open_slice(self) -> None:
        self._busy = True
        asyncio.get_running_loop().call_soon(self._end_slice)

    def _end_slice(self) -> None:
        used, self._began = time.perf_counter() - self._began if self._began else 0.0, None
        if used < _SLICE_SECONDS:
            self._wake_next()
        else:
            asyncio.get_running_loop().call_later(used * _GAP_SHARE, self._wake_next)

    def _wake_next(self) -> None:
        self._busy = bool(self._waiting)
        for owner in list(islice(self._waiting, _WOKEN_AT_ONCE)):
            turns = self._waiting.pop(owner)
            if not (turn := turns.popleft()).cancelled():
                turn.set_result(None)
            if turns:
                self._waiting[owner] = turns
        if self._busy:
            self._open_slice()


_slicers: WeakKeyDictionary[asyncio.AbstractEventLoop, _Slicer] = WeakKeyDictionary()


async def take_turn(owner: str) -> None:
    """Returns when it is the owner's turn to compute. That is at once while the loop is idle."""
    loop = asyncio.get_running_loop()
    await (_slicers.get(loop) or _slicers.setdefault(loop, _Slicer())).take(owner)
