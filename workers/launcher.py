"""Claiming the waiting jobs that this context has room for, and saying why the others wait."""

import time
from collections.abc import Callable
from typing import NoReturn

from broker.store.holdings import Holding
from workers.attempts.attempt import Attempt
from workers.attempts.bench import Workbench
from workers.ledger.attempts import Placement
from workers.ledger.contexts import ContextLedger
from workers.ledger.lines import DEPTH, LineLedger
from workers.placement.order import Usage, take_turns
from workers.placement.strategy import Answer, Ground, Plan, plan_for
from workers.pods.manifest import final_pod
from workers.pods.order import PodOrder
from workers.pods.outcome import Outcome
from workers.reporter import Reporter
from workers.signals import Bell
from workers.waiting.lines import Line
from workers.waiting.setbacks import Setbacks

# An autoscaler is asked only once contexts that have room now have had their chance.
_GROW_AFTER_SECONDS = 1.0
_BEHIND_URGENT_SECONDS = 0.02
_IDLE_SECONDS = 5.0


class Launcher:
    def __init__(
        self,
        bench: Workbench,
        ledger: LineLedger,
        contexts: ContextLedger,
        reporter: Reporter,
        ground: Callable[[], Ground],
    ) -> None:
        self.bell = Bell()
        self.lines: dict[str, Line] = {}
        self.lines_changed = Bell()
        self._bench = bench
        self._capacity = bench.picture.capacity
        self._ledger = ledger
        self._contexts = contexts
        self._reporter = reporter
        self._ground = ground
        self._setbacks = Setbacks()
        self._usage = Usage({}, {})
        self._surveyed = 0
        self._outdated = True
        self._secrets_version = ""
        self._holdings: dict[str, list[Holding]] = {}
        self._held: set[str] = set()
        self._retry_at = 0.0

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
        """Of new jobs and secrets."""
        while True:
            await bell.wait(_IDLE_SECONDS)
            self._outdated = True
            self.bell.ring()

    def attempt_changed(self, attempt: Attempt, outcome: Outcome | None) -> None:
        if outcome:
            self._setbacks.ended(attempt.line, outcome, time.monotonic())
            for name in attempt.names:
                self._release(self._bench.site.key(name))
            self._outdated = self._outdated or len(self._holdings) > 1
        if self.lines:
            self.bell.ring()

    def answer(self, line: Line) -> Answer:
        """Why the line's first job is not starting here, unless it is about to."""
        answer = line.shape.answer(self._ground(), line.missing_secrets)
        if answer.fit == "never" or answer.reason == "SecretMissing":
            return answer
        if setback := self._setbacks.holding(line.id, time.monotonic()):
            return setback
        if answer.reason in ("CapacityUnknown", "Provisioning") and not self._floating_room():
            return Answer("later", "TooManyPending", "max_pending jobs already await a node")
        return answer

    async def _one_pass(self) -> float:
        """Returns how long to wait for news before the next."""
        if self._outdated:
            await self._survey()
        await self._rehearse()
        if self._bench.picture.problem:
            return _IDLE_SECONDS
        now = time.monotonic()
        if plans := self._choose(now):
            return 0 if await self._claim(plans) else _BEHIND_URGENT_SECONDS
        self.lines_changed.ring()
        due = [self._setbacks.next_change(now), self._retry_at]
        return min([_IDLE_SECONDS, *(moment - now for moment in due if moment and moment > now)])

    async def _survey(self) -> None:
        self._outdated = False
        while True:
            survey = await self._ledger.survey(self._surveyed)
            # First, so that no line is ever judged without its secrets.
            arriving = {about["owner"] for _, about, _ in survey.changed}
            await self._read_secrets(arriving, survey.secrets_version)
            now = time.monotonic()
            for line_id, about, front in survey.changed:
                if line := self.lines.get(line_id) or Line.of(
                    line_id, about, self._bench.site, self._holdings[about["owner"]], now
                ):
                    line.front, line.told = front, None
                    self.lines[line_id] = line
                    if self._bench.site.settings.autoscaler:
                        self._retry_at = max(self._retry_at, line.since + _GROW_AFTER_SECONDS)
            self._surveyed, self._usage = survey.reached, survey.usage
            if survey.complete:
                break

    async def _read_secrets(self, arriving: set[str], version: str) -> None:
        known = self._holdings if version == self._secrets_version else {}
        self._holdings = {
            owner: known[owner] if owner in known else await self._contexts.holdings(owner)
            for owner in arriving | {line.owner for line in self.lines.values()}
        }
        if version != self._secrets_version:
            for line in self.lines.values():
                line.review_secrets(self._bench.site, self._holdings[line.owner])
        self._secrets_version = version

    async def _rehearse(self) -> None:
        """Finds out whether a quota has room, without spending an attempt on it."""
        for line_id in self._setbacks.to_rehearse(time.monotonic()):
            line = self.lines.get(line_id)
            if line is None or any(each.line == line_id for each in self._reporter.creating):
                continue
            if plan := plan_for(self._ground(), line.shape.candidates, line.shape.spec.num_nodes):
                spec = line.shape.spec
                option = spec.resources.options()[plan.candidate.option]
                order = PodOrder(self._bench.site, line.owner, spec, option, line.secrets)
                refusal = await self._bench.calls.rehearse(final_pod(order, plan.devices[0], None))
                self._setbacks.rehearsed(line_id, refusal, time.monotonic())

    def _choose(self, now: float) -> list[tuple[Line, Plan]]:
        """Each plan holds its room, so that the next sees what is left."""
        ground, floating_room = self._ground(), self._floating_room()
        plans: list[tuple[Line, Plan]] = []

        def start(line: Line) -> int | None:
            nonlocal floating_room
            plan = plan_for(
                ground,
                line.shape.candidates,
                line.shape.spec.num_nodes,
                may_pin=self._setbacks.may_pin(line.id),
                may_float=floating_room > 0,
                may_grow=now >= line.since + _GROW_AFTER_SECONDS,
            )
            if plan is None or line.missing_secrets or self._setbacks.holding(line.id, now):
                return None
            self._hold([f"plan/{len(plans)}/{rank}" for rank in range(len(plan.slots))], plan)
            self._setbacks.claimed(line.id)
            floating_room -= not plan.pinned
            plans.append((line, plan))
            return sum(device.count for device in plan.devices if device)

        # Jobs that the API server could not take soon are better left to other contexts.
        room = 4 * self._bench.site.settings.api_concurrency - len(self._reporter.creating)
        if room > 0:
            take_turns(self.lines.values(), self._usage, start, min(room, DEPTH))
        return plans

    async def _claim(self, plans: list[tuple[Line, Plan]]) -> bool:
        claims = [(line.id, _placement(plan)) for line, plan in plans]
        claimed = await self._ledger.claim(claims, self._secrets_version)
        for place, (line, plan) in enumerate(plans):
            for rank in range(len(plan.slots)):
                self._release(f"plan/{place}/{rank}")
            if claimed and (job := claimed.jobs[place]):
                attempt = self._reporter.start(job, line.secrets)
                self._hold([self._bench.site.key(name) for name in attempt.names], plan)
        if claimed is None:
            self._outdated = True
            return False
        self._usage = claimed.usage
        for line_id, front in claimed.fronts.items():
            if not front:
                self.lines.pop(line_id, None)
            elif line_id in self.lines:
                self.lines[line_id].front = front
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
