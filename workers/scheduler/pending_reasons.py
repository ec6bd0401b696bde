"""Recording why each line waits in this context. One verdict serves all of a line's jobs."""

import asyncio
import time
from collections import OrderedDict
from typing import NamedTuple, NoReturn

from broker.model.reasons import Reason
from workers.clock import Clock
from workers.cluster.cache import ClusterCache
from workers.ledger.lines import LineLedger
from workers.placement.fit import FitResult
from workers.placement.placing import place_job
from workers.scheduler.line_cache import LineCache
from workers.scheduler.lines import Line
from workers.scheduler.loop import SchedulingLoop, group_of
from workers.time_slices import take_turn

_MIN_PAUSE_SECONDS = 0.05
_MAX_PAUSE_SECONDS = 2.0
# Every verdict is recorded again this often: others may have emptied the line, or may since have
# come to agree that it never fits.
_REPEAT_SECONDS = 10.0
_MAX_LINES_IN_A_PASS = 200
_MAX_PASS_SECONDS = 0.05


class _Recorded(NamedTuple):
    verdict: FitResult
    option: int
    time: float


class _RoundRobin:
    """Lines in the order of their arrival, with their owners taking turns."""

    def __init__(self) -> None:
        self._by_owner: OrderedDict[str, OrderedDict[str, Line]] = OrderedDict()
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def add(self, line: Line) -> None:
        own = self._by_owner.setdefault(line.owner, OrderedDict())
        self._size += line.id not in own
        own[line.id] = line

    def remove(self, line: Line) -> None:
        if (own := self._by_owner.get(line.owner)) and own.pop(line.id, None):
            self._size -= 1
            if not own:
                del self._by_owner[line.owner]

    def pop(self) -> Line:
        owner, own = next(iter(self._by_owner.items()))
        self._by_owner.move_to_end(owner)
        self.remove(line := next(iter(own.values())))
        return line


class PendingReasons:
    """Works out verdicts whenever the scheduling loop is idle: new lines first, then the rest."""

    def __init__(
        self,
        clock: Clock,
        cache: ClusterCache,
        lines: LineCache,
        ledger: LineLedger,
        loop: SchedulingLoop,
    ) -> None:
        self._clock = clock
        self._cache = cache
        self._lines = lines
        self._ledger = ledger
        self._loop = loop
        self._changed = _RoundRobin()
        self._all = _RoundRobin()
        self._review_at = 0.0
        self._recorded: dict[str, _Recorded] = {}

    def on_line_changed(self, line: Line) -> None:
        """If it was empty in between, Redis has dropped its verdicts."""
        self._recorded.pop(line.id, None)
        self._changed.add(line)
        self._all.add(line)

    def on_line_removed(self, line: Line) -> None:
        self._recorded.pop(line.id, None)
        self._changed.remove(line)
        self._all.remove(line)

    async def run(self) -> NoReturn:
        while True:
            await self._loop.idle.wait(0 if self._changed else _REPEAT_SECONDS)
            spent = await self._explain(self._changed)
            if not self._changed or self._clock.monotonic() >= self._review_at:
                spent += await self._explain(self._all)
                self._review_at = self._clock.monotonic() + _MAX_PAUSE_SECONDS
            # Explaining must never take much time from scheduling.
            pause = spent * (1 if self._changed else 10)
            await asyncio.sleep(min(max(_MIN_PAUSE_SECONDS, pause), _MAX_PAUSE_SECONDS))

    async def _explain(self, lines: _RoundRobin) -> float:
        """Returns the seconds of computation that it took."""
        spent, writes = 0.0, []
        for _ in range(min(len(lines), _MAX_LINES_IN_A_PASS)):
            await take_turn("")
            if self._cache.problem or not lines or spent > _MAX_PASS_SECONDS:
                break
            began, line = time.thread_time(), lines.pop()
            self._all.add(line)
            if new := self._news_of(line):
                self._recorded[line.id] = new
                writes.append((line, new))
            spent += time.thread_time() - began
        await asyncio.gather(*(self._record(line, new) for line, new in writes))
        return spent

    def _news_of(self, line: Line) -> _Recorded | None:
        verdict, option, now = self._verdict(line), 0, self._clock.monotonic()
        if verdict.fit == "now":
            verdict = verdict._replace(reason=Reason.IN_LINE, message="waiting its turn")
            placement = place_job(self._cache.state, line.candidates, line.count)
            option = placement.candidate.option if placement else 0
        old = self._recorded.get(line.id)
        if old and old[:2] == (verdict, option) and now < old.time + _REPEAT_SECONDS:
            return None
        return _Recorded(verdict, option, now)

    async def _record(self, line: Line, recorded: _Recorded) -> None:
        head = line.head
        status = await self._ledger.set_verdict(line.id, recorded.verdict, recorded.option)
        # A refresh may have brought new jobs meanwhile.
        if self._lines.by_id.get(line.id) is line and line.head is head:
            if status == "gone":
                self._lines.remove(line.id)
            elif status == "more":
                self.on_line_changed(line)

    def _verdict(self, line: Line) -> FitResult:
        """Why the line's first job is not starting here, unless it is about to."""
        loop, cluster = self._loop, self._cache.state
        if loop.settings.is_removed(line.owner):
            message = f"{line.owner} is no longer among the owners. An admin can cancel the job"
            return FitResult("later", Reason.OWNER_REMOVED, message)
        limit = loop.settings.owner(line.owner).max_gpus
        result = line.shape.fit(cluster, line.missing_secrets, limit)
        if result.reason == Reason.NEVER_FITS and self._awaits_new_nodes(line):
            message = f"{result.message}. Waiting, since a node is new and may still be starting up"
            return FitResult("later", Reason.NODES_UNAVAILABLE, message)
        if result.fit == "never" or result.reason == Reason.SECRET_MISSING:
            return result
        teams = loop.scheduler.teams
        if obstacle := teams and teams.obstacle(line, line.shape.candidates, cluster):
            return obstacle
        if limited := loop.scheduler.at_limit(line):
            return limited
        if refusal := loop.backoff.blocking(line.id, self._clock.monotonic(), group_of(line)):
            return refusal
        unpinned = result.reason in (Reason.CAPACITY_UNKNOWN, Reason.PROVISIONING)
        unpinned = unpinned or all(each.kueue for each in line.shape.candidates)
        if unpinned and (too_many := loop.pending_limit.obstacle(line.owner)):
            return too_many
        if result.fit == "now" and line.avoidance.nodes and not line.may_return:
            message = f"it avoids {', '.join(line.avoidance.nodes[:3])}, where it failed to start"
            return FitResult("later", Reason.NODES_UNAVAILABLE, message)
        if result.fit in ("now", "unknown"):
            return loop.scheduler.in_the_way(line, cluster) or result
        if result.fit == "later" and (own := loop.scheduler.reservations.get(line.id)):
            return result._replace(message=f"{result.message}; {own.notice()}")
        return result

    def _awaits_new_nodes(self, line: Line) -> bool:
        history, now = self._cache.history, self._clock.unix()
        waited = self._loop.redis_time - line.head.queued_at
        return any(
            history.may_fit_once_started(each.requirements, line.count, now - waited, now)
            for each in line.shape.candidates
        )
