"""The scheduling loop: read the lines, run a cycle, claim what it chose, and start those jobs."""

import asyncio
import math
import sys
import time
from collections import Counter
from collections.abc import Iterator
from typing import NoReturn

from broker.model.reasons import Reason
from broker.store.job_record import JobRecord
from workers.attempts.manager import AttemptManager
from workers.attempts.runner import AttemptEnd, AttemptRunner
from workers.clock import Clock
from workers.cluster.cache import ClusterCache
from workers.config.context import ContextConfig
from workers.config.settings import Settings
from workers.ledger.attempts import PlacementRecord
from workers.ledger.lines import Claim, Declined, LineChanges, LineLedger
from workers.ledger.scripts import HEAD_LENGTH
from workers.ledger.teams import room_kept_for
from workers.placement.explain import BUSY_REASONS
from workers.placement.fit import check_fit
from workers.placement.holds import Hold, Holds
from workers.placement.placing import keeping_off
from workers.queueing.cycle import CycleInput, LinePermissions, Scheduler, SchedulerConfig, Start
from workers.queueing.limits import PendingLimit
from workers.queueing.preemption import RunningJob
from workers.scheduler.backoff import LineBackoff
from workers.scheduler.deferrals import RETRY_SECONDS, Deferrals
from workers.scheduler.line_cache import LineCache
from workers.scheduler.lines import Line
from workers.scheduler.team_accounts import TeamAccounts, rules_of, team_claim
from workers.time_slices import take_turn
from workers.wakeups import Wakeup

# An autoscaler is asked, or a bad node tried again, only once other contexts have had their chance.
_HEAD_START_SECONDS = 1.0
_BEHIND_COMMAND_SECONDS = 0.02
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
        attempts: AttemptManager,
    ) -> None:
        self.wakeup = Wakeup()
        self.idle = Wakeup()
        """Notified after each cycle that has started nothing."""
        self.dry_runs_due = Wakeup()
        self.backoff = LineBackoff()
        self.scheduler = Scheduler[Line](_config_of(settings), Holds(cache.capacity))
        self.settings = settings
        self._new_settings: Settings | None = settings
        self._admins: list[str] = []
        self._accounts = TeamAccounts(config, clock, cache.capacity, ledger.teams, attempts)
        self._nodes_have_changed = True
        self._config = config
        self._now = clock.monotonic
        self._cache = cache
        self._lines = lines
        self._ledger = ledger
        self._attempts = attempts
        self._backlog = self.scheduler.backlog
        self._deferrals = Deferrals()
        self._holds: dict[AttemptRunner, Hold] = {}
        self._paused: dict[str, float] = {}
        self._reserved_here: set[str] = set()
        self._reserved_elsewhere: set[str] = set()
        self._drained = False
        self._clock_offset = 0.0
        self._rescan_at = math.inf
        self._head_start_ends = 0.0
        self._throttled = False
        self._long_search = False

    @property
    def redis_time(self) -> float:
        return self._now() + self._clock_offset

    @property
    def pending_limit(self) -> PendingLimit:
        own, attempts = self._config.settings, self._attempts
        pending = Counter(each.job.owner for each in attempts.awaiting_nodes)
        return PendingLimit(own.max_pending, own.max_gated, pending, attempts.gated_by_owner)

    async def run(self) -> NoReturn:
        try:
            self._keep_inherited_room()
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

    def rescan(self, owner: str | None = None) -> None:
        """Something has changed that may let this owner's jobs start, or anyone's."""
        self._backlog.rescan(owner)
        self.wakeup.notify()

    def running(self) -> Iterator[RunningJob]:
        return self._accounts.running(self.redis_time)

    def on_settings(self, settings: Settings) -> None:
        self._new_settings = settings
        self.wakeup.notify()

    def on_nodes_changed(self) -> None:
        self._nodes_have_changed = True

    def on_changes(self, changes: LineChanges) -> None:
        self._clock_offset = changes.usage.time - self._now()
        self.scheduler.read_usage(changes.usage)
        self._reserved_here = set(changes.reserved_here)
        if (self._reserved_elsewhere, self._drained) != (
            changes.reserved_elsewhere,
            changes.drained,
        ):
            self._reserved_elsewhere, self._drained = changes.reserved_elsewhere, changes.drained
            self._backlog.rescan()

    def on_line_changed(self, line: Line) -> None:
        self._backlog.put(line)
        if self._config.settings.autoscaler or line.avoidance.nodes:
            self._head_start_ends = max(self._head_start_ends, line.since + _HEAD_START_SECONDS)
        self.wakeup.notify()

    def on_line_removed(self, line: Line) -> None:
        self._backlog.remove(line.id)
        self._deferrals.forget(line)
        self.wakeup.notify()

    def on_attempt_progressed(self) -> None:
        if self._lines.by_id and (self._throttled or self.backoff):
            self.rescan()

    def on_attempt_ended(self, attempt: AttemptRunner, end: AttemptEnd) -> None:
        job = attempt.job
        self.backoff.on_attempt_ended(job.line, end.outcome, self._now(), _backoff_group(attempt))
        self._accounts.on_attempt_ended(attempt)
        if attempt in self._holds:
            self.scheduler.holds.release(self._holds.pop(attempt))
        # Usage matters only between owners, or against a limit.
        limited = self.settings.owner(job.owner).max_gpus is not None or bool(self.settings.teams)
        self._lines.outdated |= self._lines.has_several_owners or limited
        if self._lines.by_id:
            self.rescan()

    def _keep_inherited_room(self) -> None:
        """That of the attempts whose victims an earlier leader had begun to stop."""
        for attempt in self._attempts:
            if (needs := room_kept_for(attempt.job)) and not attempt.job.started_at:
                pods = [self._config.key(name) for name in attempt.pods.names]
                room = zip(pods, attempt.placement.nodes, needs, strict=True)
                self._holds[attempt] = self.scheduler.holds.restore(room)

    async def _follow_settings(self) -> None:
        """Between cycles, so that no claim is made under two sets of rules."""
        if settings := self._new_settings:
            self.settings, self._new_settings, config = settings, None, _config_of(settings)
            self._admins = list(filter(settings.acts_for_others, settings.owners))
            await self._accounts.recount(config.teams)
            self.scheduler.configure(config)
            self._ledger.follow_teams(wanted=bool(config.teams))
            self._lines.outdated = self._nodes_have_changed = True
        if self._nodes_have_changed and (rules := self.scheduler.config.teams):
            self._nodes_have_changed, self._lines.outdated = False, True
            await self._accounts.publish_installed(rules)

    async def _run_cycle(self) -> float:
        """Returns how long to wait for news before the next."""
        await self._follow_settings()
        if self._lines.outdated:
            await self._lines.refresh()
        if self._cache.problem:
            return _IDLE_SECONDS
        now = self._now()
        if now >= self._rescan_at:
            self._rescan_at = math.inf
            self._backlog.rescan()
        given = self._cycle_input(now)
        starts = self.scheduler.decide(given)
        pending = given.pending
        limited = pending.pending or pending.gated or self._attempts.gangs_by_owner
        self._throttled = given.max_starts <= len(starts) or bool(limited)
        if not starts:
            self._long_search = self._now() - now > _LONG_SEARCH_SECONDS
        if starts and not await self._claim(starts):
            return _BEHIND_COMMAND_SECONDS
        if self._long_search and 0 < len(starts) < given.max_starts:
            # The next cycle will probably be a long one in vain. The new pods go out first.
            await asyncio.sleep(_GIVE_WAY_SECONDS)
        self._plan_rescan(now)
        if await self._publish_reservations(idle=not starts) or starts:
            return 0
        self.idle.notify()
        if self.backoff:
            self.dry_runs_due.notify()
        if given.max_starts > 0 and self._backlog.has_work(given.paused):
            await take_turn("")
            await asyncio.sleep((self._now() - now) / 2)
            return 0
        look_again = self.scheduler.look_again - self._clock_offset
        return max(min(self._rescan_at, look_again, *self._paused.values()) - now, 0.001)

    def _plan_rescan(self, now: float) -> None:
        """Time alone ends a backoff or a head start, and makes a reservation worth reviewing."""
        head_start = min(self._head_start_ends, now + _HEAD_START_SECONDS)
        due = (now + _IDLE_SECONDS, self.backoff.next_change(now), head_start)
        self._rescan_at = min(self._rescan_at, *(each for each in due if each > now))

    def _cycle_input(self, now: float) -> CycleInput:
        def permissions(line_id: str) -> LinePermissions | None:
            line = self._lines.by_id[line_id]
            held = self._drained or self.settings.is_removed(line.owner)
            outdated = not self._lines.has_same_networks(line)
            if held or outdated or self._deferrals.waits(line_id, now):
                return None
            line.may_return = line.may_return or self._may_return(line, now)
            waited = now >= line.since + _HEAD_START_SECONDS
            return self.backoff.permissions(line_id, now, group_of(line), may_ask_autoscaler=waited)

        self._paused = {owner: until for owner, until in self._paused.items() if until > now}
        # Jobs that the API server could not take soon are better left to other contexts.
        share = self._config.settings.api_concurrency
        # One owner's gangs count for one share at most, or they would keep everyone else waiting.
        gangs = self._attempts.gangs_by_owner
        excess = {owner: count - share for owner, count in gangs.items() if count >= share}
        starts_left = 4 * share - len(self._attempts.creating) + sum(excess.values())
        return CycleInput(
            self.redis_time,
            self._cache.state,
            max_starts=0 if self._drained else min(starts_left, HEAD_LENGTH),
            pending=self.pending_limit,
            reserved_elsewhere=self._reserved_elsewhere,
            permissions=permissions,
            paused=self._paused.keys() | self._lines.reviewing | excess.keys(),
            timer=time.thread_time,
            running=self.running,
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
        """False if no job at all may start yet, as when a context is about to be drained."""
        limits = {}
        for start in starts:
            self.backoff.on_claim(start.line.id)
            if (limit := self.settings.owner(start.line.owner).max_gpus) is not None:
                limits[start.line.owner] = limit
        claims = [self._claim_for(start) for start in starts]
        claimed = await self._ledger.claim(claims, limits, self._admins)
        for index, start in enumerate(starts):
            answer = claimed.jobs[index] if claimed else "empty"
            if isinstance(answer, JobRecord):
                self._start(start, answer)
            else:
                self._on_declined(start, answer)
        if claimed:
            self._lines.update(claimed.heads)
            self.scheduler.read_usage(claimed.usage)
        return claimed is not None

    def _claim_for(self, start: Start[Line]) -> Claim:
        line, placement = start.line, start.placement
        option = placement.candidate.option
        record = PlacementRecord.for_claim(placement)
        team = team_claim(self.scheduler.config.teams, start)
        patient = not self._deferrals.has_waited_enough(line, self._now())
        if start.grant.floors:
            # Nobody is stopped while another context has room for any of the job's options.
            return Claim(line.id, record, sys.maxsize, line.contexts, team, patient)
        if option and line.ordered and patient:
            return Claim(line.id, record, option, line.contexts, team)
        return Claim(line.id, record, team=team)

    def _start(self, start: Start[Line], job: JobRecord) -> None:
        attempt = self._attempts.start(job, start.line.secrets)
        pods = [self._config.key(name) for name in attempt.pods.names]
        self.scheduler.holds.assign(start.hold, pods)
        self._holds[attempt] = start.hold
        self._accounts.on_start(start, attempt)

    def _on_declined(self, start: Start[Line], why: Declined) -> None:
        self.scheduler.holds.release(start.hold)
        self._backlog.rescan()
        self._lines.outdated, now = True, self._now()
        if why == "command":
            self._paused[start.line.owner] = now + _BEHIND_COMMAND_SECONDS
        elif why == "elsewhere":
            self._deferrals.add(start.line, now)
            self._rescan_at = min(self._rescan_at, now + RETRY_SECONDS)

    async def _publish_reservations(self, *, idle: bool) -> bool:
        """One that has just been used is not withdrawn at once: the line's next job may want it."""
        wanted, known = self.scheduler.reservations.keys(), self._reserved_here
        if wanted == known or (wanted < known and not idle):
            return False
        await self._ledger.reserve(wanted)
        self._lines.outdated = True
        return True


def _config_of(settings: Settings) -> SchedulerConfig:
    reserve_after = settings.scheduling.reserve_after_or_never
    return SchedulerConfig(settings.owner, reserve_after, rules_of(settings))


def group_of(line: Line) -> tuple[str, bool]:
    """Lines that are likely to meet the same quota: an owner's with GPUs, or those without."""
    return line.owner, any(each.requirements.accelerator for each in line.shape.candidates[:1])


def _backoff_group(attempt: AttemptRunner) -> tuple[str, bool]:
    return attempt.job.owner, attempt.placement.devices[0] is not None
