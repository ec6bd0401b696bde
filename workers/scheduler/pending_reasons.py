"""Telling Redis why each line waits here. One write serves all of a line's jobs."""

import asyncio
import time
from typing import NoReturn

from workers.cluster.cache import ClusterCache
from workers.ledger.lines import LineLedger
from workers.scheduler.lines import Line
from workers.scheduler.loop import SchedulingLoop

_MIN_PAUSE = 0.05
# Every line is told again this often: it may have been emptied by others, or they may since have
# come to agree that it never fits.
_REPEAT_SECONDS = 10.0
_LINES_AT_ONCE = 32


async def publish_verdicts(
    loop: SchedulingLoop, cache: ClusterCache, ledger: LineLedger
) -> NoReturn:
    repeated = time.monotonic()
    while True:
        await loop.lines_changed.wait(_REPEAT_SECONDS)
        began = time.monotonic()
        repeat = began >= repeated + _REPEAT_SECONDS
        repeated = began if repeat else repeated
        lines = list(loop.lines.values())
        for start in range(0, len(lines), _LINES_AT_ONCE):
            page = lines[start : start + _LINES_AT_ONCE]
            await asyncio.gather(*(_tell(loop, cache, ledger, line, repeat) for line in page))
        # Explaining must never take much time from launching.
        await asyncio.sleep(min(max(_MIN_PAUSE, 10 * (time.monotonic() - began)), 2.0))


async def _tell(
    loop: SchedulingLoop, cache: ClusterCache, ledger: LineLedger, line: Line, repeat: bool
) -> None:
    while not cache.problem and loop.lines.get(line.id) is line:
        answer = loop.answer(line)
        if answer.fit == "now":
            answer = answer._replace(reason="InLine", message="waiting its turn")
        if answer == line.told and not repeat:
            return
        line.told, head = answer, line.head
        status = await ledger.judge(line.id, *answer)
        # A survey may have brought new jobs meanwhile.
        if status == "gone" and line.head is head:
            loop.lines.pop(line.id, None)
        if status != "more":
            return
        repeat = True
