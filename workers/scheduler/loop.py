"""Claiming the waiting jobs that this context has room for, and saying why the others wait."""

import asyncio
import time
from collections.abc import Callable
from typing import NoReturn

from broker.model.options import options_of
from workers.attempts.deps import Workbench
from workers.attempts.manager import Reporter
from workers.attempts.runner import Attempt
from workers.config.settings import Settings
from workers.ledger.attempts import Placement
from workers.ledger.contexts import ContextLedger
from workers.ledger.lines import DEPTH, LineLedger
from workers.manifests.inputs import PodOrder
from workers.manifests.pod import final_pod
from workers.outcomes.outcome import Outcome
from workers.placement.explain import BUSY_REASONS
from workers.placement.fit import judge
from workers.placement.placing import Answer, Ground, Plan, keeping_off, plan_for
from workers.queueing.cycle import Decision, Leave, Moment, Rules, Scheduler, Start
from workers.scheduler.backoff import Setbacks
from workers.scheduler.line_cache import Board
from workers.scheduler.lines import Line
from workers.wakeups import Bell

# An autoscaler is asked, or a bad node tried again, only once other contexts have had their chance.
_GROW_AFTER_SECONDS = 1.0
_BEHIND_URGENT_SECONDS = 0.02
_IDLE_SECONDS = 5.0
_LONG_SEARCH_SECONDS = 0.002
_GIVE_WAY_SECONDS = 0.03


class Launcher:
    def __init__(
        self,
        settings: Settings,
        bench: Workbench,
        ledger: LineLedger,
        contexts: ContextLedger,
        reporter: Reporter,
        ground: Callable[[], Ground],
    ) -> None:
        self.bell = Bell()
        self.board = Board(bench.site, ledger, contexts)
        self.lines = self.board.lines
        self.lines_changed = Bell()
        self._bench = bench
        self._capacity = bench.picture.capacity
        self._ledger = ledger
        self._reporter = reporter
        self._ground = ground
        self._setbacks = Setbacks()
        self._settings = settings
        self._scheduler = Scheduler(Rules(settings.owner, settings.scheduling.patience))
        self._decision: Decision[Line] = Decision()
        self._held: set[str] = set()
        self._throttled = False
        self._long_search = False

    async def run(self) -> NoReturn:
        try:
            while True:
                pause = _IDLE_SECONDS if self._bench.picture.problem else await self._one_pass()
                if pause:
                    await self.bell.wait(pause)
        finally:
            for key in list(self._held):
                self._release(key)

    async def hear(self, bell: Bell) -> NoReturn:
        """Of new jobs and secrets, and of GPUs that an owner with a limit has given back."""
        while True:
            await bell.wait(_IDLE_SECONDS)
            self.board.outdated = True
            self.bell.ring()

    def attempt_changed(self, attempt: Attempt, outcome: Outcome | None) -> None:
        if outcome:
            self._setbacks.ended(attempt.line, outcome, time.monotonic())
            for name in attempt.names:
                self._release(self._bench.site.key(name))
            # Usage matters only between owners, or against a limit.
            self.board.outdated |= len(self.board.owners) > 1 or bool(self._decision.limited)
        if self.lines and (outcome or self._throttled or self._setbacks):
            self.bell.ring()

    def answer(self, line: Line) -> Answer:
        """Why the line's first job is not starting here, unless it is about to."""
        ground, limit = self._ground(), self._settings.owner(line.owner).max_gpus
        answer = line.shape.answer(ground, line.missing_secrets, limit)
        if answer.reason == "NeverFits" and self._awaits_new_nodes(line):
            message = f"{answer.message}. Waiting, since a node is new and may still be starting up"
            return Answer("later", "NodesUnavailable", message)
        if answer.fit == "never" or answer.reason == "SecretMissing":
            return answer
        if limited := self._decision.limited.get(line.id):
            return limited
        if setback := self._setbacks.holding(line.id, time.monotonic()):
            return setback
        if answer.reason in ("CapacityUnknown", "Provisioning") and not self._floating_room():
            return Answer("later", "TooManyPending", "max_pending jobs already await a node")
        if answer.fit == "now" and line.avoidance.nodes and not line.may_return:
            nodes = ", ".join(line.avoidance.nodes[:3])
            return Answer(
                "later", "NodesUnavailable", f"it avoids {nodes}, where it failed to start"
            )
        if answer.fit in ("now", "unknown") and line.id in self._decision.no_room:
            return self._scheduler.in_the_way(line, ground) or answer
        if answer.fit == "later" and (own := self._scheduler.reservations.get(line.id)):
            return answer._replace(message=f"{answer.message}; {own.notice()}")
        return answer

    def _awaits_new_nodes(self, line: Line) -> bool:
        history, now = self._bench.picture.history, time.time()
        waited = self.board.redis_time(time.monotonic()) - line.front.queued_at
        return any(
            history.may_fit_once_started(each.demand, line.count, now - waited, now)
            for each in line.shape.candidates
        )

    def _may_return(self, line: Line, now: float) -> bool:
        """A job waits for another node only if one of those that it avoids could not start it."""
        waited, avoidance = now - line.since, line.avoidance
        if not avoidance.unable or waited >= self._bench.site.settings.bad_nodes.avoid_for:
            return True
        elsewhere = (keeping_off(each, avoidance.nodes).demand for each in line.shape.candidates)
        return waited >= _GROW_AFTER_SECONDS and not any(
            judge(self._capacity, demand, line.count).reason in ("Fits", *BUSY_REASONS)
            for demand in elsewhere
        )

    async def _one_pass(self) -> float:
        """Returns how long to wait for news before the next."""
        if self.board.outdated:
            await self.board.survey()
        await self._rehearse()
        if self._bench.picture.problem:
            return _IDLE_SECONDS
        now = time.monotonic()
        moment = self._moment(now)
        decision = self._scheduler.decide(self.lines, moment)
        self._throttled = min(moment.most_starts, moment.most_floating) <= 0
        if not decision.starts:
            self._long_search = time.monotonic() - now > _LONG_SEARCH_SECONDS
        self._held.update(key for start in decision.starts for key in start.holds)
        if decision.starts and not await self._claim(decision.starts):
            return _BEHIND_URGENT_SECONDS
        if self._long_search and 0 < len(decision.starts) < moment.most_starts:
            # The next pass will probably look at every line in vain. The new pods go out first.
            await asyncio.sleep(_GIVE_WAY_SECONDS)
        if await self._publish_reservations(idle=not decision.starts) or decision.starts:
            return 0
        self._decision = decision
        self.lines_changed.ring()
        due = [self._setbacks.next_change(now)]
        if decision.look_again:
            due.append(decision.look_again - self.board.redis_time(0))
        due.append(self.board.newest + _GROW_AFTER_SECONDS)
        return min([_IDLE_SECONDS, *(moment - now for moment in due if moment and moment > now)])

    def _moment(self, now: float) -> Moment:
        def leave(line_id: str) -> Leave | None:
            line = self.lines[line_id]
            if line.missing_secrets or self.board.drained:
                return None
            line.may_return = line.may_return or self._may_return(line, now)
            return self._setbacks.leave(line_id, now, grow=now >= line.since + _GROW_AFTER_SECONDS)

        # Jobs that the API server could not take soon are better left to other contexts.
        room = 4 * self._bench.site.settings.api_concurrency - len(self._reporter.creating)
        return Moment(
            self.board.redis_time(now),
            self._ground(),
            self.board.usage,
            most_starts=min(room, DEPTH),
            most_floating=self._floating_room(),
            reserved_elsewhere=self.board.reserved_elsewhere,
            leave=leave,
        )

    async def _publish_reservations(self, *, idle: bool) -> bool:
        """One that has just been used is not withdrawn at once: the line's next job may want it."""
        wanted, known = self._scheduler.reservations.keys(), self.board.reserved_here
        if wanted == known or (wanted < known and not idle):
            return False
        await self._ledger.reserve(wanted)
        self.board.outdated = True
        return True

    async def _rehearse(self) -> None:
        """Finds out whether a quota has room, without spending an attempt on it."""
        for line_id in self._setbacks.to_rehearse(time.monotonic()):
            line = self.lines.get(line_id)
            if line is None or any(each.line == line_id for each in self._reporter.creating):
                continue
            if plan := plan_for(self._ground(), line.shape.candidates, line.shape.spec.num_nodes):
                spec = line.shape.spec
                option = options_of(spec.resources)[plan.candidate.option]
                order = PodOrder(self._bench.site, line.owner, spec, option, line.secrets)
                refusal = await self._bench.calls.rehearse(final_pod(order, plan.devices[0], None))
                self._setbacks.rehearsed(line_id, refusal, time.monotonic())

    async def _claim(self, starts: list[Start[Line]]) -> bool:
        limits = {}
        for start in starts:
            self._setbacks.claimed(start.line.id)
            if (limit := self._settings.owner(start.line.owner).max_gpus) is not None:
                limits[start.line.owner] = limit
        claims = [(start.line.id, _placement(start.plan)) for start in starts]
        claimed = await self._ledger.claim(claims, self.board.secrets_version, limits)
        for place, start in enumerate(starts):
            for key in start.holds:
                self._release(key)
            if claimed and (job := claimed.jobs[place]):
                attempt = self._reporter.start(job, start.line.secrets)
                self._hold([self._bench.site.key(name) for name in attempt.names], start.plan)
        if claimed is None:
            self.board.outdated = True
            return False
        self.board.update(claimed.fronts, claimed.usage)
        return True

    def _floating_room(self) -> int:
        return max(0, self._bench.site.settings.max_pending - len(self._reporter.floating))

    def _hold(self, keys: list[str], plan: Plan) -> None:
        for key, slot in zip(keys, plan.slots, strict=False):
            self._capacity.hold(key, slot, plan.candidate.demand)
            self._held.add(key)

    def _release(self, key: str) -> None:
        self._capacity.release(key)
        self._held.discard(key)


def _placement(plan: Plan) -> Placement:
    nodes = [slot.node for slot in plan.slots] if plan.pinned else []
    return Placement(plan.candidate.option, nodes, plan.devices)
