"""The simulator with teams: it keeps their accounts as the ledger does, and stops victims."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from benchmarks.simulator import Context, Job, Line, Simulation
from workers.placement.holds import Hold
from workers.placement.nodes import tally
from workers.queueing.cycle import Start
from workers.queueing.owner_queue import SortKey
from workers.queueing.preemption import RunningJob
from workers.queueing.teams import DecayedUse, TeamRules, TeamsUpdate, TeamUsage


@dataclass(eq=False)
class Attempt:
    """`claimed` is when it got its room, and `began` when its victims had left that room."""

    job: Job
    sort_key: SortKey
    context: Context
    hold: Hold
    running: RunningJob
    claimed: float
    began: float
    ends: float
    victims: list["Attempt"] = field(default_factory=list)
    stopped_at: float | None = None


class TeamSimulation(Simulation):
    """A victim takes `grace` seconds to stop. With `checkpoints` it loses only those."""

    def __init__(
        self, rules: TeamRules, *contexts: Context, grace: float, checkpoints: bool = True
    ) -> None:
        super().__init__(*contexts)
        self.attempts: list[Attempt] = []
        self.active: dict[Job, Attempt] = {}
        self.held: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.lost_gpu_seconds = 0.0
        self._rules, self._grace, self._checkpoints = rules, grace, checkpoints
        self._protected: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._borrowed: dict[str, DecayedUse] = {}
        self._owners: dict[str, DecayedUse] = {}
        self._done: defaultdict[Job, float] = defaultdict(float)
        self._installed = Counter[str]()
        for node in (node for each in contexts for node in each.cluster.capacity.nodes()):
            self._installed.update({offer.model: offer.installed for offer in node.info.offers})

    def _start(self, job: Job, sort_key: SortKey, start: Start[Line], context: Context) -> None:
        by_id = {each.running.id: each for each in self.active.values()}
        victims = [by_id[each.id] for each in start.grant.victims]
        for victim in victims:
            self._stop(victim)
        began = max([self.now, *(each.ends for each in victims)])
        room: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for slot in start.placement.slots:
            tally(room[slot.node], job.demand.needs(slot.device), +1)
        device = start.placement.devices[0]
        running = RunningJob(
            str(len(self.attempts)),
            1,
            job.owner,
            device.model if device else "",
            job.gpus,
            {node: tuple(amounts.items()) for node, amounts in room.items()},
            began,
            job.preemptible,
            start.grant.borrows,
        )
        ends = began + job.seconds - self._done[job]
        attempt = Attempt(
            job, sort_key, context, start.hold, running, self.now, began, ends, victims
        )
        self.attempts.append(attempt)
        self.active[job], job.started = attempt, began if job.started is None else job.started
        self._charge(running, +1)
        heapq.heappush(self._ends, (ends, next(self._numbers), job, context, start.hold))

    def _stop(self, victim: Attempt) -> None:
        if victim.running.stopping:
            return
        self._charge(victim.running, -1)
        victim.running = replace(victim.running, state="reclaimed")
        if victim.ends > (ends := self.now + self._grace):
            victim.ends, victim.stopped_at = ends, self.now
            entry = (ends, next(self._numbers), victim.job, victim.context, victim.hold)
            self._ends[:] = sorted([*(e for e in self._ends if e[2] is not victim.job), entry])

    def _end(self, job: Job, context: Context, hold: Hold) -> None:
        super()._end(job, context, hold)
        attempt = self.active.pop(job)
        if not attempt.running.stopping:
            self._charge(attempt.running, -1)
        if attempt.stopped_at is not None:
            saved = max(attempt.stopped_at - attempt.began, 0) if self._checkpoints else 0
            self._done[job] += saved
            self.lost_gpu_seconds += job.gpus * max(self.now - attempt.began - saved, 0)
            self._admit(job, attempt.sort_key)

    def _charge(self, job: RunningJob, sign: int) -> None:
        team, half_life = self._rules.team_of(job.owner), self._rules.half_life
        held, guaranteed = self.held[team], self._rules.terms(team).guaranteed
        held[job.model] += sign * job.gpus
        self._protected[team][job.model] += 0 if job.preemptible else sign * job.gpus
        borrowed = sum(max(0, gpus - guaranteed.get(model, 0)) for model, gpus in held.items())
        past = self._borrowed.get(team, DecayedUse()).at(self.now, half_life)
        self._borrowed[team] = DecayedUse(borrowed, past, self.now)
        own = self._owners.get(job.owner, DecayedUse())
        rate = own.rate + sign * job.gpus
        self._owners[job.owner] = DecayedUse(rate, own.at(self.now, half_life), self.now)

    def _teams_update(self) -> TeamsUpdate:
        teams = {
            team: TeamUsage(dict(self.held[team]), dict(self._protected[team]), use)
            for team, use in self._borrowed.items()
        }
        return TeamsUpdate(teams, self._owners, self._installed)

    def _running(self, context: Context) -> Iterable[RunningJob]:
        return [each.running for each in self.active.values() if each.context is context]
