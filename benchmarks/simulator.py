"""Clusters in simulated time, run by the same `Scheduler` as a worker's."""

import heapq
from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count as counter
from typing import Any

from broker.model.accelerator import parse_accelerator
from workers.ledger.scripts import HEAD_LENGTH
from workers.placement.capacity import Capacity
from workers.placement.holds import Hold, Holds
from workers.placement.placing import Candidate, ClusterState, Placement
from workers.placement.requirements import PodRequirements, requirements_of
from workers.queueing.cycle import CycleInput, Scheduler, SchedulerConfig, Start
from workers.queueing.owner_queue import LineHead, SortKey
from workers.queueing.preemption import RunningJob
from workers.queueing.shares import Meter, UsageUpdate
from workers.queueing.teams import TeamsUpdate

_RUNS_AVERAGED = 20  # as in lib/usage.lua


@dataclass(frozen=True)
class OwnerQuota:
    weight: float = 1
    max_gpus: int | None = None


def demand_for(gpus: int, millicpus: int = 1000, mebibytes: int = 1024) -> PodRequirements:
    requests = {"cpu": f"{millicpus}m", "memory": f"{max(mebibytes, 1)}Mi"}
    pod = {"containers": [{"resources": {"requests": requests}}]}
    return requirements_of(pod, parse_accelerator(f"GPU:{gpus}") if gpus else None)


@dataclass(eq=False)
class Job:
    demand: PodRequirements
    seconds: float
    arrives: float = 0.0
    owner: str = "ada"
    count: int = 1
    priority: int = 0
    preemptible: bool = True
    started: float | None = None
    plan: Placement | None = None

    @property
    def gpus(self) -> int:
        return self.demand.units * self.count

    def gpu_seconds(self, since: float, until: float) -> float:
        if self.started is None:
            return 0.0
        return self.gpus * max(
            0, min(until, self.started + self.seconds) - max(since, self.started)
        )


@dataclass(eq=False)
class Line:
    id: str
    owner: str
    candidates: Sequence[Candidate]
    count: int
    head: LineHead = field(default_factory=LineHead)
    preemptible: bool = True
    jobs: list[tuple[SortKey, Job]] = field(default_factory=list)

    def refresh(self) -> None:
        self.head = LineHead(
            [sort_key for sort_key, _ in self.jobs[:HEAD_LENGTH]], self.jobs[0][1].arrives
        )


class Context:
    def __init__(
        self, nodes: Iterable[Any], rules: SchedulerConfig, capacity: Capacity | None = None
    ) -> None:
        self.cluster = ClusterState(capacity or Capacity())
        self.scheduler = Scheduler[Line](rules, Holds(self.cluster.capacity))
        for node in nodes:
            self.cluster.capacity.put_node(node)


class Simulation:
    """With `strict`, only the oldest job may start. With `lag`, usage is given back a pass late."""

    def __init__(self, *contexts: Context, strict: bool = False, lag: bool = False) -> None:
        self.now = 0.0
        self.contexts = contexts
        self.lines: dict[str, Line] = {}
        self._strict, self._lag = strict, lag
        self._names: dict[object, str] = {}
        self._numbers = counter()
        self._ends: list[tuple[float, int, Job, Context, Hold]] = []
        self._held = {True: Counter[str](), False: Counter[str]()}
        self._seconds: dict[bool, dict[str, float]] = {k: defaultdict(float) for k in self._held}
        self._typical_run = 0.0
        self._look_again = float("inf")

    def run(
        self,
        jobs: Iterable[Job],
        until: float = float("inf"),
        check: Callable[[], None] = lambda: None,
    ) -> None:
        coming = sorted(jobs, key=lambda job: job.arrives)[::-1]
        while coming or self._ends:
            times = [self._look_again, *(end[0] for end in self._ends[:1])]
            if (moment := min(times + [job.arrives for job in coming[-1:]])) > until:
                return
            self._advance(moment)
            while coming and coming[-1].arrives <= moment:
                self._admit(coming.pop())
            while self._ends and self._ends[0][0] <= moment:
                self._end(*heapq.heappop(self._ends)[2:])
            self._look_again = float("inf")
            for context in self.contexts:
                context.scheduler.backlog.rescan()
                while self._pass(context):
                    pass
            check()

    def _advance(self, moment: float) -> None:
        for kind, held in self._held.items():
            for owner, amount in held.items():
                self._seconds[kind][owner] += amount * (moment - self.now)
        self.now = moment

    def _admit(self, job: Job, sort_key: SortKey | None = None) -> None:
        shape = (job.owner, job.demand, job.count, job.preemptible)
        name = self._names.setdefault(shape, str(len(self._names)))
        if name not in self.lines:
            candidates = [Candidate(0, job.demand)]
            self.lines[name] = Line(
                name, job.owner, candidates, job.count, LineHead(), job.preemptible
            )
        sort_key = sort_key or SortKey(-job.priority, next(self._numbers))
        insort(self.lines[name].jobs, (sort_key, job))
        self._on_change(self.lines[name])

    def _on_change(self, line: Line) -> None:
        if line.jobs:
            line.refresh()
        else:
            del self.lines[line.id]
        for context in self.contexts:
            backlog = context.scheduler.backlog
            if self._strict:
                for line_id in list(backlog.lines):
                    backlog.remove(line_id)
                for oldest in sorted(self.lines.values(), key=lambda x: x.head.sort_keys[0])[:1]:
                    backlog.put(oldest)
            elif line.jobs:
                backlog.put(line)
            else:
                backlog.remove(line.id)

    def _end(self, job: Job, context: Context, hold: Hold) -> None:
        context.scheduler.holds.release(hold)
        context.scheduler.backlog.rescan()
        if self._lag:
            self._pass(context)
        self._held[job.gpus > 0][job.owner] -= job.gpus or 1
        typical = self._typical_run or job.seconds
        self._typical_run = typical + (job.seconds - typical) / _RUNS_AVERAGED

    def _pass(self, context: Context) -> bool:
        gpus, plain = (
            {owner: Meter(n, self._seconds[kind][owner]) for owner, n in held.items()}
            for kind, held in self._held.items()
        )
        scheduler = context.scheduler
        scheduler.read_usage(
            UsageUpdate(gpus, plain, self._typical_run, self.now, teams=self._teams_update())
        )
        others = [each.scheduler for each in self.contexts if each is not context]
        moment = CycleInput(
            self.now,
            context.cluster,
            max_starts=1 if self._strict else HEAD_LENGTH,
            reserved_elsewhere={line for each in others for line in each.reservations},
            running=lambda: self._running(context),
        )
        starts = scheduler.decide(moment)
        if scheduler.look_again > self.now:
            self._look_again = min(self._look_again, scheduler.look_again)
        for start in starts:
            sort_key, job = start.line.jobs.pop(0)
            self._held[job.gpus > 0][job.owner] += job.gpus or 1
            self._on_change(start.line)
            self._start(job, sort_key, start, context)
        return bool(starts) or scheduler.backlog.has_work()

    def _start(self, job: Job, sort_key: SortKey, start: Start[Line], context: Context) -> None:
        job.started, job.plan, number = self.now, start.placement, next(self._numbers)
        heapq.heappush(self._ends, (self.now + job.seconds, number, job, context, start.hold))

    def _teams_update(self) -> TeamsUpdate | None:
        return None

    def _running(self, context: Context) -> Iterable[RunningJob]:
        return ()
