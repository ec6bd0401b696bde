"""The scheduling loop: read the lines, run a cycle, claim what it chose, and start those jobs."""

import asyncio
from contextlib import suppress
from typing import NoReturn

from broker.model.options import options_of
from broker.model.reasons import Reason
from workers.attempts.manager import AttemptManager
from workers.attempts.runner import AttemptEnd, AttemptRunner
from workers.clock import Clock
from workers.cluster.cache import ClusterCache
from workers.cluster.pod_calls import PodCalls
from workers.config.context import ContextConfig
from workers.config.settings import Settings
from workers.ledger.attempts import PlacementRecord
from workers.ledger.lines import LineLedger
from workers.ledger.scripts import HEAD_LENGTH
from workers.manifests.inputs import PodInputs
from workers.manifests.pod import final_pod
from workers.manifests.policy import PodRefused
from workers.placement.explain import BUSY_REASONS
from workers.placement.fit import check_fit
from workers.placement.holds import Hold, Holds
from workers.placement.placing import Placement, keeping_off, place_job
from workers.queueing.cycle import (
    CycleInput,
    Decision,
    LinePermissions,
    Scheduler,
    SchedulerConfig,
    Start,
)
from workers.scheduler.backoff import LineBackoff
from workers.scheduler.line_cache import LineCache
from workers.scheduler.lines import Line
from workers.wakeups import Wakeup

# An autoscaler is asked, or a bad node tried again, only once other contexts have had their chance.
_HEAD_START_SECONDS = 1.0
_BEHIND_URGENT_SECONDS = 0.02
_IDLE_SECONDS = 5.0
_LONG_SEARCH_SECONDS = 0.002
_GIVE_WAY_SECONDS = 0.03


class SchedulingLoop:
    """Starts the waiting jobs that one context has room for."""

    def __init__(
        self,
        settings: Settings,
        config: ContextConfig,
        clock: Clock,
        cache: ClusterCache,
        lines: LineCache,
        ledger: LineLedger,
        calls: PodCalls,
        attempts: AttemptManager,
    ) -> None:
        self.wakeup = Wakeup()
        self.idle = Wakeup()
        """Notified after each cycle that has started nothing. `decision` is that cycle's."""
        self.decision: Decision[Line] = Decision()
        self.backoff = LineBackoff()
        self.scheduler = Scheduler(
            SchedulerConfig(settings.owner, settings.scheduling.reserve_after_or_never),
            Holds(cache.capacity),
        )
        self._settings = settings
        self._config = config
        self._now = clock.monotonic
        self._cache = cache
        self._lines = lines
        self._ledger = ledger
        self._calls = calls
        self._attempts = attempts
        self._holds: dict[AttemptRunner, Hold] = {}
        self._throttled = False
        self._long_search = False

    @property
    def max_unpinned(self) -> int:
        """How many more jobs may get unpinned pods."""
        return max(0, self._config.settings.max_pending - len(self._attempts.awaiting_nodes))

    async def run(self) -> NoReturn:
        try:
            while True:
                if pause := _IDLE_SECONDS if self._cache.problem else await self._run_cycle():
                    await self.wakeup.wait(pause)
        finally:
            self.scheduler.holds.release_all()

    async def follow_lines(self, wakeup: Wakeup) -> NoReturn:
        """Hears of new jobs and secrets, and of GPUs that an owner with a limit has given back."""
        while True:
            await wakeup.wait(_IDLE_SECONDS)
            self._lines.outdated = True
            self.wakeup.notify()

    def on_attempt_progressed(self) -> None:
        if self._lines.by_id and (self._throttled or self.backoff):
            self.wakeup.notify()

    def on_attempt_ended(self, attempt: AttemptRunner, end: AttemptEnd) -> None:
        self.backoff.on_attempt_ended(attempt.job.line, end.outcome, self._now())
        if attempt in self._holds:
            self.scheduler.holds.release(self._holds.pop(attempt))
        # Usage matters only between owners, or against a limit.
        self._lines.outdated |= len(self._lines.owners) > 1 or bool(self.decision.limited)
        if self._lines.by_id:
            self.wakeup.notify()

    async def _run_cycle(self) -> float:
        """Returns how long to wait for news before the next."""
        if self._lines.outdated:
            await self._lines.refresh()
        await self._dry_run()
        if self._cache.problem:
            return _IDLE_SECONDS
        now = self._now()
        given = self._cycle_input(now)
        decision = self.scheduler.decide(self._lines.by_id, given)
        self._throttled = min(given.max_starts, given.max_unpinned) <= 0
        if not decision.starts:
            self._long_search = self._now() - now > _LONG_SEARCH_SECONDS
        if decision.starts and not await self._claim(decision.starts):
            return _BEHIND_URGENT_SECONDS
        if self._long_search and 0 < len(decision.starts) < given.max_starts:
            # The next cycle will probably look at every line in vain. The new pods go out first.
            await asyncio.sleep(_GIVE_WAY_SECONDS)
        if await self._publish_reservations(idle=not decision.starts) or decision.starts:
            return 0
        self.decision = decision
        self.idle.notify()
        due = [self.backoff.next_change(now), self._lines.newest + _HEAD_START_SECONDS]
        if decision.look_again:
            due.append(decision.look_again - self._lines.redis_time(0))
        return min([_IDLE_SECONDS, *(each - now for each in due if each and each > now)])

    def _cycle_input(self, now: float) -> CycleInput:
        def permissions(line_id: str) -> LinePermissions | None:
            line = self._lines.by_id[line_id]
            if line.missing_secrets or self._lines.drained:
                return None
            line.may_return = line.may_return or self._may_return(line, now)
            waited = now >= line.since + _HEAD_START_SECONDS
            return self.backoff.permissions(line_id, now, may_ask_autoscaler=waited)

        # Jobs that the API server could not take soon are better left to other contexts.
        starts_left = 4 * self._config.settings.api_concurrency - len(self._attempts.creating)
        return CycleInput(
            self._lines.redis_time(now),
            self._cache.state,
            self._lines.usage,
            max_starts=min(starts_left, HEAD_LENGTH),
            max_unpinned=self.max_unpinned,
            reserved_elsewhere=self._lines.reserved_elsewhere,
            permissions=permissions,
        )

    def _may_return(self, line: Line, now: float) -> bool:
        """Whether it may use the nodes that it avoids. It waits only if no pod could start."""
        waited, avoidance = now - line.since, line.avoidance
        if not avoidance.unable or waited >= self._config.settings.bad_nodes.avoid_for:
            return True
        elsewhere = (keeping_off(each, avoidance.nodes) for each in line.shape.candidates)
        fits = (check_fit(self._cache.capacity, c.requirements, line.count) for c in elsewhere)
        hopeful = (Reason.FITS, *BUSY_REASONS)
        return waited >= _HEAD_START_SECONDS and not any(each.reason in hopeful for each in fits)

    async def _claim(self, starts: list[Start[Line]]) -> bool:
        """False if a cancel or a secret has to be handled first, or our secrets are out of date."""
        limits = {}
        for start in starts:
            self.backoff.on_claim(start.line.id)
            if (limit := self._settings.owner(start.line.owner).max_gpus) is not None:
                limits[start.line.owner] = limit
        claims = [(start.line.id, _record_of(start.placement)) for start in starts]
        claimed = await self._ledger.claim(claims, self._lines.secrets_version, limits)
        holds = self.scheduler.holds
        for place, start in enumerate(starts):
            if claimed and (job := claimed.jobs[place]):
                attempt = self._attempts.start(job, start.line.secrets)
                holds.assign(start.hold, [self._config.key(name) for name in attempt.pods.names])
                self._holds[attempt] = start.hold
            else:
                holds.release(start.hold)
        if claimed is None:
            self._lines.outdated = True
            return False
        self._lines.update(claimed.heads, claimed.usage)
        return True

    async def _publish_reservations(self, *, idle: bool) -> bool:
        """One that has just been used is not withdrawn at once: the line's next job may want it."""
        wanted, known = self.scheduler.reservations.keys(), self._lines.reserved_here
        if wanted == known or (wanted < known and not idle):
            return False
        await self._ledger.reserve(wanted)
        self._lines.outdated = True
        return True

    async def _dry_run(self) -> None:
        """Finds out whether a quota has room, without spending an attempt on it."""
        for line_id in self.backoff.due_for_dry_run(self._now()):
            line = self._lines.by_id.get(line_id)
            if line is None or any(each.job.line == line_id for each in self._attempts.creating):
                continue
            if placement := place_job(self._cache.state, line.shape.candidates, line.count):
                spec = line.shape.spec
                option = options_of(spec.resources)[placement.candidate.option]
                inputs = PodInputs(self._config, line.owner, spec, option, line.secrets)
                refusal = None
                with suppress(PodRefused):  # The attempt will meet this too, and record it.
                    pod = final_pod(inputs, placement.devices[0], None)
                    refusal = await self._calls.dry_run(pod)
                self.backoff.on_dry_run(line_id, refusal, self._now())


def _record_of(placement: Placement) -> PlacementRecord:
    nodes = [slot.node for slot in placement.slots] if placement.pinned else []
    return PlacementRecord(placement.candidate.option, nodes, placement.devices)
