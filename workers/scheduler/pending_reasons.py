"""Recording why each line waits in this context. One verdict serves all of a line's jobs."""

import asyncio
from typing import NoReturn

from broker.model.reasons import Reason
from workers.clock import Clock
from workers.cluster.cache import ClusterCache
from workers.config.settings import Settings
from workers.ledger.lines import LineLedger
from workers.placement.fit import FitResult
from workers.scheduler.line_cache import LineCache
from workers.scheduler.lines import Line
from workers.scheduler.loop import SchedulingLoop

_MIN_PAUSE_SECONDS = 0.05
# Every verdict is recorded again this often: others may have emptied the line, or may since have
# come to agree that it never fits.
_REPEAT_SECONDS = 10.0
_LINES_AT_ONCE = 32


class PendingReasons:
    """Works out each line's verdict whenever the scheduling loop is idle, and records it."""

    def __init__(
        self,
        settings: Settings,
        clock: Clock,
        cache: ClusterCache,
        lines: LineCache,
        ledger: LineLedger,
        loop: SchedulingLoop,
    ) -> None:
        self._settings = settings
        self._clock = clock
        self._cache = cache
        self._lines = lines
        self._ledger = ledger
        self._loop = loop

    async def run(self) -> NoReturn:
        now = self._clock.monotonic
        repeated = now()
        while True:
            await self._loop.idle.wait(_REPEAT_SECONDS)
            began = now()
            repeat = began >= repeated + _REPEAT_SECONDS
            repeated = began if repeat else repeated
            lines = list(self._lines.by_id.values())
            for start in range(0, len(lines), _LINES_AT_ONCE):
                page = lines[start : start + _LINES_AT_ONCE]
                await asyncio.gather(*(self._record(line, repeat) for line in page))
            # Explaining must never take much time from scheduling.
            await asyncio.sleep(min(max(_MIN_PAUSE_SECONDS, 10 * (now() - began)), 2.0))

    async def _record(self, line: Line, repeat: bool) -> None:
        lines = self._lines.by_id
        while not self._cache.problem and lines.get(line.id) is line:
            verdict = self._verdict(line)
            if verdict.fit == "now":
                verdict = verdict._replace(reason=Reason.IN_LINE, message="waiting its turn")
            if verdict == line.verdict and not repeat:
                return
            line.verdict, head = verdict, line.head
            status = await self._ledger.set_verdict(line.id, verdict)
            # A refresh may have brought new jobs meanwhile.
            if status == "gone" and line.head is head:
                lines.pop(line.id, None)
            if status != "more":
                return
            repeat = True

    def _verdict(self, line: Line) -> FitResult:
        """Why the line's first job is not starting here, unless it is about to."""
        loop, cluster = self._loop, self._cache.state
        limit = self._settings.owner(line.owner).max_gpus
        result = line.shape.fit(cluster, line.missing_secrets, limit)
        if result.reason == Reason.NEVER_FITS and self._awaits_new_nodes(line):
            message = f"{result.message}. Waiting, since a node is new and may still be starting up"
            return FitResult("later", Reason.NODES_UNAVAILABLE, message)
        if result.fit == "never" or result.reason == Reason.SECRET_MISSING:
            return result
        if limited := loop.decision.limited.get(line.id):
            return limited
        if refusal := loop.backoff.blocking(line.id, self._clock.monotonic()):
            return refusal
        unpinned = result.reason in (Reason.CAPACITY_UNKNOWN, Reason.PROVISIONING)
        if unpinned and not loop.max_unpinned:
            message = "max_pending jobs already await a node"
            return FitResult("later", Reason.TOO_MANY_PENDING, message)
        if result.fit == "now" and line.avoidance.nodes and not line.may_return:
            message = f"it avoids {', '.join(line.avoidance.nodes[:3])}, where it failed to start"
            return FitResult("later", Reason.NODES_UNAVAILABLE, message)
        if result.fit in ("now", "unknown") and line.id in loop.decision.no_room:
            return loop.scheduler.in_the_way(line, cluster) or result
        if result.fit == "later" and (own := loop.scheduler.reservations.get(line.id)):
            return result._replace(message=f"{result.message}; {own.notice()}")
        return result

    def _awaits_new_nodes(self, line: Line) -> bool:
        history, now = self._cache.history, self._clock.unix()
        waited = self._lines.redis_time(self._clock.monotonic()) - line.head.queued_at
        return any(
            history.may_fit_once_started(each.requirements, line.count, now - waited, now)
            for each in line.shape.candidates
        )
