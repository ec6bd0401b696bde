"""Claiming the waiting jobs that this context has room for, and saying why the others wait."""

import asyncio
import time
from collections.abc import Callable
from typing import NoReturn

from broker.model.options import options_of
from workers.attempts.deps import AttemptDeps
from workers.attempts.manager import AttemptManager
from workers.attempts.runner import AttemptRunner
from workers.config.settings import Settings
from workers.ledger.attempts import PlacementRecord
from workers.ledger.contexts import ContextLedger
from workers.ledger.lines import DEPTH, LineLedger
from workers.manifests.inputs import PodInputs
from workers.manifests.pod import final_pod
from workers.outcomes.outcome import Outcome
from workers.placement.explain import BUSY_REASONS
from workers.placement.fit import judge
from workers.placement.placing import ClusterState, FitResult, Placement, keeping_off, place_job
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
_GROW_AFTER_SECONDS = 1.0
_BEHIND_URGENT_SECONDS = 0.02
_IDLE_SECONDS = 5.0
_LONG_SEARCH_SECONDS = 0.002
_GIVE_WAY_SECONDS = 0.03


class SchedulingLoop:
    def __init__(
        self,
        settings: Settings,
        deps: AttemptDeps,
        ledger: LineLedger,
        contexts: ContextLedger,
        attempts: AttemptManager,
        cluster: Callable[[], ClusterState],
    ) -> None:
        self.wakeup = Wakeup()
        self.line_cache = LineCache(deps.config, ledger, contexts)
        self.lines = self.line_cache.lines
        self.lines_changed = Wakeup()
        self._deps = deps
        self._capacity = deps.cache.capacity
        self._ledger = ledger
        self._attempts = attempts
        self._cluster = cluster
        self._backoff = LineBackoff()
        self._settings = settings
        self._scheduler = Scheduler(SchedulerConfig(settings.owner, settings.scheduling.patience))
        self._decision: Decision[Line] = Decision()
        self._held: set[str] = set()
        self._throttled = False
        self._long_search = False

    async def run(self) -> NoReturn:
        try:
            while True:
                pause = _IDLE_SECONDS if self._deps.cache.problem else await self._one_pass()
                if pause:
                    await self.wakeup.wait(pause)
        finally:
            for key in list(self._held):
                self._release(key)

    async def hear(self, wakeup: Wakeup) -> NoReturn:
        """Of new jobs and secrets, and of GPUs that an owner with a limit has given back."""
        while True:
            await wakeup.wait(_IDLE_SECONDS)
            self.line_cache.outdated = True
            self.wakeup.notify()

    def attempt_changed(self, attempt: AttemptRunner, outcome: Outcome | None) -> None:
        if outcome:
            self._backoff.ended(attempt.line, outcome, time.monotonic())
            for name in attempt.names:
                self._release(self._deps.config.key(name))
            # CurrentUsage matters only between owners, or against a limit.
            self.line_cache.outdated |= len(self.line_cache.owners) > 1 or bool(
                self._decision.limited
            )
        if self.lines and (outcome or self._throttled or self._backoff):
            self.wakeup.notify()

    def answer(self, line: Line) -> FitResult:
        """Why the line's first job is not starting here, unless it is about to."""
        cluster, limit = self._cluster(), self._settings.owner(line.owner).max_gpus
        answer = line.shape.answer(cluster, line.missing_secrets, limit)
        if answer.reason == "NeverFits" and self._awaits_new_nodes(line):
            message = f"{answer.message}. Waiting, since a node is new and may still be starting up"
            return FitResult("later", "NodesUnavailable", message)
        if answer.fit == "never" or answer.reason == "SecretMissing":
            return answer
        if limited := self._decision.limited.get(line.id):
            return limited
        if setback := self._backoff.holding(line.id, time.monotonic()):
            return setback
        if answer.reason in ("CapacityUnknown", "Provisioning") and not self._unpinned_room():
            return FitResult("later", "TooManyPending", "max_pending jobs already await a node")
        if answer.fit == "now" and line.avoidance.nodes and not line.may_return:
            nodes = ", ".join(line.avoidance.nodes[:3])
            return FitResult(
                "later", "NodesUnavailable", f"it avoids {nodes}, where it failed to start"
            )
        if answer.fit in ("now", "unknown") and line.id in self._decision.no_room:
            return self._scheduler.in_the_way(line, cluster) or answer
        if answer.fit == "later" and (own := self._scheduler.reservations.get(line.id)):
            return answer._replace(message=f"{answer.message}; {own.notice()}")
        return answer

    def _awaits_new_nodes(self, line: Line) -> bool:
        history, now = self._deps.cache.history, time.time()
        waited = self.line_cache.redis_time(time.monotonic()) - line.head.queued_at
        return any(
            history.may_fit_once_started(each.requirements, line.count, now - waited, now)
            for each in line.shape.candidates
        )

    def _may_return(self, line: Line, now: float) -> bool:
        """A job waits for another node only if one of those that it avoids could not start it."""
        waited, avoidance = now - line.since, line.avoidance
        if not avoidance.unable or waited >= self._deps.config.settings.bad_nodes.avoid_for:
            return True
        elsewhere = (
            keeping_off(each, avoidance.nodes).requirements for each in line.shape.candidates
        )
        return waited >= _GROW_AFTER_SECONDS and not any(
            judge(self._capacity, requirements, line.count).reason in ("Fits", *BUSY_REASONS)
            for requirements in elsewhere
        )

    async def _one_pass(self) -> float:
        """Returns how long to wait for news before the next."""
        if self.line_cache.outdated:
            await self.line_cache.survey()
        await self._dry_run()
        if self._deps.cache.problem:
            return _IDLE_SECONDS
        now = time.monotonic()
        given = self._moment(now)
        decision = self._scheduler.decide(self.lines, given)
        self._throttled = min(given.max_starts, given.max_unpinned) <= 0
        if not decision.starts:
            self._long_search = time.monotonic() - now > _LONG_SEARCH_SECONDS
        self._held.update(key for start in decision.starts for key in start.holds)
        if decision.starts and not await self._claim(decision.starts):
            return _BEHIND_URGENT_SECONDS
        if self._long_search and 0 < len(decision.starts) < given.max_starts:
            # The next pass will probably look at every line in vain. The new pods go out first.
            await asyncio.sleep(_GIVE_WAY_SECONDS)
        if await self._publish_reservations(idle=not decision.starts) or decision.starts:
            return 0
        self._decision = decision
        self.lines_changed.notify()
        due = [self._backoff.next_change(now)]
        if decision.look_again:
            due.append(decision.look_again - self.line_cache.redis_time(0))
        due.append(self.line_cache.newest + _GROW_AFTER_SECONDS)
        return min([_IDLE_SECONDS, *(given - now for given in due if given and given > now)])

    def _moment(self, now: float) -> CycleInput:
        def permissions(line_id: str) -> LinePermissions | None:
            line = self.lines[line_id]
            if line.missing_secrets or self.line_cache.drained:
                return None
            line.may_return = line.may_return or self._may_return(line, now)
            return self._backoff.permissions(
                line_id, now, grow=now >= line.since + _GROW_AFTER_SECONDS
            )

        # Jobs that the API server could not take soon are better left to other contexts.
        room = 4 * self._deps.config.settings.api_concurrency - len(self._attempts.creating)
        return CycleInput(
            self.line_cache.redis_time(now),
            self._cluster(),
            self.line_cache.usage,
            max_starts=min(room, DEPTH),
            max_unpinned=self._unpinned_room(),
            reserved_elsewhere=self.line_cache.reserved_elsewhere,
            permissions=permissions,
        )

    async def _publish_reservations(self, *, idle: bool) -> bool:
        """One that has just been used is not withdrawn at once: the line's next job may want it."""
        wanted, known = self._scheduler.reservations.keys(), self.line_cache.reserved_here
        if wanted == known or (wanted < known and not idle):
            return False
        await self._ledger.reserve(wanted)
        self.line_cache.outdated = True
        return True

    async def _dry_run(self) -> None:
        """Finds out whether a quota has room, without spending an attempt on it."""
        for line_id in self._backoff.due_for_dry_run(time.monotonic()):
            line = self.lines.get(line_id)
            if line is None or any(each.line == line_id for each in self._attempts.creating):
                continue
            if placement := place_job(
                self._cluster(), line.shape.candidates, line.shape.spec.num_nodes
            ):
                spec = line.shape.spec
                option = options_of(spec.resources)[placement.candidate.option]
                inputs = PodInputs(self._deps.config, line.owner, spec, option, line.secrets)
                refusal = await self._deps.calls.dry_run(
                    final_pod(inputs, placement.devices[0], None)
                )
                self._backoff.dry_run_answered(line_id, refusal, time.monotonic())

    async def _claim(self, starts: list[Start[Line]]) -> bool:
        limits = {}
        for start in starts:
            self._backoff.claimed(start.line.id)
            if (limit := self._settings.owner(start.line.owner).max_gpus) is not None:
                limits[start.line.owner] = limit
        claims = [(start.line.id, _placement(start.placement)) for start in starts]
        claimed = await self._ledger.claim(claims, self.line_cache.secrets_version, limits)
        for place, start in enumerate(starts):
            for key in start.holds:
                self._release(key)
            if claimed and (job := claimed.jobs[place]):
                attempt = self._attempts.start(job, start.line.secrets)
                self._hold([self._deps.config.key(name) for name in attempt.names], start.placement)
        if claimed is None:
            self.line_cache.outdated = True
            return False
        self.line_cache.update(claimed.heads, claimed.usage)
        return True

    def _unpinned_room(self) -> int:
        return max(0, self._deps.config.settings.max_pending - len(self._attempts.unpinned))

    def _hold(self, keys: list[str], placement: Placement) -> None:
        for key, slot in zip(keys, placement.slots, strict=False):
            self._capacity.hold(key, slot, placement.candidate.requirements)
            self._held.add(key)

    def _release(self, key: str) -> None:
        self._capacity.release(key)
        self._held.discard(key)


def _placement(placement: Placement) -> PlacementRecord:
    nodes = [slot.node for slot in placement.slots] if placement.pinned else []
    return PlacementRecord(placement.candidate.option, nodes, placement.devices)
