"""What the scheduling loop needs for teams: the running jobs, and their part of the accounts."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Literal

from broker.model.job import is_preemptible
from workers.attempts.manager import AttemptManager
from workers.attempts.runner import AttemptRunner
from workers.clock import Clock
from workers.config.context import ContextConfig
from workers.config.settings import Settings
from workers.ledger.teams import Charge, TeamClaim, TeamLedger
from workers.placement.capacity import Capacity
from workers.placement.nodes import tally
from workers.queueing.cycle import Start
from workers.queueing.preemption import RunningJob
from workers.queueing.teams import TeamRules
from workers.scheduler.lines import Line


def rules_of(settings: Settings) -> TeamRules | None:
    """None if there are no teams. No job is then stopped for room."""
    min_runtime, half_life = settings.scheduling.min_runtime, settings.scheduling.half_life
    return TeamRules(settings.teams, min_runtime, half_life) if settings.teams else None


def team_claim(rules: TeamRules | None, start: Start[Line]) -> TeamClaim | None:
    line, placement = start.line, start.placement
    if not (rules and (device := placement.devices[0])):
        return None
    charge = Charge.of(
        rules, line.owner, device.model, placement.gpus, preemptible=line.preemptible
    )
    needs = placement.candidate.requirements.needs
    ranks = placement.devices if start.grant.victims else ()
    return TeamClaim(charge, start.grant, [needs(each) for each in ranks])


class TeamAccounts:
    """Describes one context's attempts to the scheduler, and keeps Redis's count of them true."""

    def __init__(
        self,
        config: ContextConfig,
        clock: Clock,
        capacity: Capacity,
        ledger: TeamLedger,
        attempts: AttemptManager,
    ) -> None:
        self._config = config
        self._now = clock.monotonic
        self._capacity = capacity
        self._ledger = ledger
        self._attempts = attempts
        self._began_within_guarantee: set[AttemptRunner] = set()
        self._reclaimed: set[AttemptRunner] = set()

    def on_start(self, start: Start[Line], attempt: AttemptRunner) -> None:
        if not start.grant.borrows:
            self._began_within_guarantee.add(attempt)
        victims = (self._attempts.find(each.id, each.attempt) for each in start.grant.floors)
        self._reclaimed.update(filter(None, victims))

    def on_attempt_ended(self, attempt: AttemptRunner) -> None:
        self._began_within_guarantee.discard(attempt)
        self._reclaimed.discard(attempt)

    async def recount(self, rules: TeamRules | None) -> None:
        """No job may be claimed meanwhile."""
        charges, preemptible = {}, dict[str, bool]()
        for attempt in list(self._attempts):
            job, devices = attempt.job, [each for each in attempt.placement.devices if each]
            if rules and devices:
                if job.spec_id not in preemptible:
                    preemptible[job.spec_id] = is_preemptible(await attempt.spec())
                gpus, model = sum(each.count for each in devices), devices[0].model
                charges[job.id, job.attempt] = Charge.of(
                    rules, job.owner, model, gpus, preemptible=preemptible[job.spec_id]
                )
        await self._ledger.recount(rules, charges)

    async def publish_installed(self, rules: TeamRules) -> None:
        installed = Counter[str]()
        for node in self._capacity.nodes():
            for offer in node.info.offers:
                installed[rules.counted_as(offer.model)] += offer.installed
        await self._ledger.set_installed(installed)

    def running(self, redis_time: float) -> Iterator[RunningJob]:
        offset = redis_time - self._now()
        for attempt in self._attempts:
            job, devices = attempt.job, [each for each in attempt.placement.devices if each]
            if devices and not attempt.over:
                since = attempt.running_since
                yield RunningJob(
                    job.id,
                    job.attempt,
                    job.owner,
                    devices[0].model,
                    sum(each.count for each in devices),
                    self._room_of(attempt),
                    attempt.source.placed_at if since is None else since + offset,
                    attempt.preemptible,
                    attempt not in self._began_within_guarantee,
                    self._state_of(attempt),
                )

    def _room_of(self, attempt: AttemptRunner) -> dict[str, tuple[tuple[str, int], ...]]:
        room: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for name, device in zip(attempt.pods.names, attempt.placement.devices, strict=True):
            if device and (found := self._capacity.requests_of(self._config.key(name))):
                node, requests = found
                tally(room[node], (dict(requests) | {device.resource: device.count}).items(), +1)
        return {node: tuple(amounts.items()) for node, amounts in room.items()}

    def _state_of(self, attempt: AttemptRunner) -> Literal["running", "stopping", "reclaimed"]:
        if attempt in self._reclaimed or attempt.job.reclaimed:
            return "reclaimed"
        return "stopping" if attempt.stopping or attempt.stop_request else "running"
