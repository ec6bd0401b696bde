"""The parts of one context's scheduler, and how they are connected."""

import asyncio
from contextlib import AsyncExitStack

from workers.attempts.manager import AttemptManager
from workers.clock import Clock
from workers.cluster.cache import ClusterCache
from workers.cluster.facts_cache import FactsCache
from workers.cluster.pod_calls import PodCalls
from workers.config.context import ContextConfig
from workers.config.live import LiveSettings
from workers.ledger.lines import LineLedger
from workers.scheduler.dry_runs import DryRuns
from workers.scheduler.line_cache import LineCache
from workers.scheduler.lines import Line
from workers.scheduler.loop import SchedulingLoop
from workers.scheduler.pending_reasons import PendingReasons
from workers.wakeups import Wakeup


class SchedulerService:
    """The line cache, the scheduling loop, and the verdicts and dry runs that go with it."""

    def __init__(
        self,
        live: LiveSettings,
        config: ContextConfig,
        clock: Clock,
        cache: ClusterCache,
        facts: FactsCache,
        ledger: LineLedger,
        calls: PodCalls,
        attempts: AttemptManager,
        tasks: asyncio.TaskGroup,
        compiled: dict[str, Line],
    ) -> None:
        self._cache, self._facts, self._attempts, self._tasks = cache, facts, attempts, tasks
        self._live = live
        lines = self._lines = LineCache(config, facts, cache, ledger, clock, tasks, compiled)
        loop = self.loop = SchedulingLoop(
            live.current, config, clock, cache, lines, ledger, attempts
        )
        self._reasons = PendingReasons(clock, cache, lines, ledger, loop)
        self._dry_runs = DryRuns(config, clock, cache, lines, ledger, calls, attempts, loop)

    def start(self, stack: AsyncExitStack, lines_changed: Wakeup) -> None:
        """The cluster cache outlives the service, so each connection ends with `stack`."""
        lines, loop, reasons = self._lines, self.loop, self._reasons
        loop.on_settings(self._live.current)
        for connection in (
            self._cache.room_freed.connected(loop.rescan),
            self._live.changed.connected(lambda: loop.on_settings(self._live.current)),
            self._cache.nodes_changed.connected(loop.on_nodes_changed),
            self._cache.nodes_changed.connected(lines.on_nodes_changed),
            self._facts.changed.connected(lines.review_all),
            self._attempts.progressed.connected(loop.on_attempt_progressed),
            self._attempts.ended.connected(loop.on_attempt_ended),
            lines.changes_read.connected(loop.on_changes),
            lines.line_changed.connected(loop.on_line_changed),
            lines.line_removed.connected(loop.on_line_removed),
            lines.reviewed.connected(loop.wakeup.notify),
            lines.line_changed.connected(reasons.on_line_changed),
            lines.line_removed.connected(reasons.on_line_removed),
        ):
            stack.enter_context(connection)
        for work in (
            loop.follow_lines(lines_changed),
            loop.run(),
            reasons.run(),
            self._dry_runs.run(),
        ):
            self._tasks.create_task(work)
