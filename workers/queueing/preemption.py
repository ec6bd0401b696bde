"""Who may be stopped to make room, and for whom.

A job within its team's guarantee may stop any borrower, and a borrower may stop those of a lower
tier. A victim never fits into what is left of its team's guarantee, so it cannot strike back.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from workers.placement.placing import Candidate, ClusterState, Placement
from workers.placement.requests import Requests
from workers.placement.victims import Eviction, Victim, choose_victims, cost_of
from workers.queueing.teams import NO_TEAM, Rank, TeamShares


@dataclass(frozen=True, eq=False)
class RunningJob:
    """An attempt that holds GPUs in this context."""

    id: str
    attempt: int
    owner: str
    model: str
    gpus: int
    room: Mapping[str, Requests]
    """What its pods take, by node."""
    since: float
    preemptible: bool = True
    began_borrowing: bool = True
    state: Literal["running", "stopping", "reclaimed"] = "running"
    """A reclaimed job is stopping too, and no longer counts as its team's."""

    @property
    def stopping(self) -> bool:
        """If so, its room costs nothing."""
        return self.state != "running"


RunningJobs = Callable[[], Iterable[RunningJob]]


class Preemption(NamedTuple):
    """A placement that has room once the victims have stopped."""

    placement: Placement
    victims: Sequence[RunningJob]


class _Borrowing:
    """One team's jobs with one model, and which of them may be stopped together."""

    def __init__(self, jobs: Sequence[RunningJob], held: int, borrowed: int) -> None:
        self.borrowed = borrowed
        self._taken: dict[RunningJob, None] = {}
        self._gpus = 0
        # The guarantee goes to the jobs that began within it, then to those of other contexts.
        self.covered: set[RunningJob] = set()
        left, elsewhere = held - borrowed, held - sum(job.gpus for job in jobs)
        for job in sorted(jobs, key=lambda j: (j.preemptible, j.began_borrowing, j.since)):
            if job.preemptible and job.began_borrowing:
                left, elsewhere = left - max(elsewhere, 0), 0
            if job.gpus <= left:
                self.covered.add(job)
                left -= job.gpus

    def take(self, job: RunningJob) -> bool:
        """The team keeps its guarantee, unless each victim is too large for what would be free."""
        dip = self._gpus + job.gpus - self.borrowed
        if dip > 0 and any(j.gpus <= dip or j in self.covered for j in (job, *self._taken)):
            return False
        self._taken[job] = None
        self._gpus += job.gpus
        return True

    def give_back(self, job: RunningJob) -> None:
        del self._taken[job]
        self._gpus -= job.gpus


class Preemptor:
    """Finds the victims for a job of one rank, among the jobs that run in one context now."""

    def __init__(
        self, shares: TeamShares, rank: Rank, running: Iterable[RunningJob], now: float
    ) -> None:
        self._shares = shares
        self._borrowings: dict[RunningJob, _Borrowing] = {}
        self._ripe: list[Victim[RunningJob]] = []
        self._young: list[Victim[RunningJob]] = []
        rules = shares.rules
        by_pool: defaultdict[tuple[str, str], list[RunningJob]] = defaultdict(list)
        for job in running:
            if job.stopping:
                self._ripe.append(Victim(job, 0, 0.0, job.room))
            if job.state != "reclaimed" and rules.rank(job.owner, borrows=True) > rank:
                by_pool[rules.team_of(job.owner), rules.counted_as(job.model)].append(job)
        for (team, model), counted in by_pool.items():
            jobs = [each for each in counted if not each.stopping]
            leaving = sum(each.gpus for each in counted if each.stopping)
            if (borrowed := -shares.unused_guarantee(team, model) - leaving) <= 0:
                continue
            borrowing = _Borrowing(jobs, shares.held(team, model) - leaving, borrowed)
            for job in (each for each in jobs if each.preemptible):
                self._borrowings[job], age = borrowing, now - job.since
                kind = (team, model, job in borrowing.covered)
                victim = Victim(job, job.gpus, job.gpus * max(age, 0), job.room, kind)
                (self._ripe if age >= rules.min_runtime else self._young).append(victim)

    @property
    def next_ripening(self) -> float:
        """When the next borrower will have had its `min_runtime`."""
        return min(each.job.since for each in self._young) + self._shares.rules.min_runtime

    def plan(
        self, cluster: ClusterState, candidates: Sequence[Candidate], count: int
    ) -> Preemption | None:
        return self._plan(cluster, candidates, count, self._ripe)

    def plan_for_later(
        self, cluster: ClusterState, candidates: Sequence[Candidate], count: int
    ) -> Preemption | None:
        """As if every borrower had had its `min_runtime`."""
        victims = [*self._ripe, *self._young] if self._young else []
        return self._plan(cluster, candidates, count, victims)

    def take(self, victim: Victim[RunningJob]) -> bool:
        return victim.job.stopping or self._borrowings[victim.job].take(victim.job)

    def give_back(self, victim: Victim[RunningJob]) -> None:
        if not victim.job.stopping:
            self._borrowings[victim.job].give_back(victim.job)

    def _plan(
        self,
        cluster: ClusterState,
        candidates: Sequence[Candidate],
        count: int,
        victims: Sequence[Victim[RunningJob]],
    ) -> Preemption | None:
        """The option that stops the fewest GPUs, and of those the most wanted."""
        found: list[tuple[Eviction[RunningJob], Candidate]] = []
        for each in candidates if victims else ():
            if eviction := choose_victims(
                cluster.capacity, each.requirements, count, victims, self
            ):
                found.append((eviction, each))
        if not found:
            return None
        (chosen, slots), candidate = min(found, key=lambda each: cost_of(each[0].victims)[0])
        placement = Placement(candidate, [slot.device for slot in slots], slots, pinned=True)
        return Preemption(placement, [each.job for each in chosen])


def could_preempt(cluster: ClusterState, candidates: Sequence[Candidate]) -> list[Candidate]:
    """The options whose pods are sure to fit the room that the worker makes for them."""
    return [
        each
        for each in (candidates if cluster.visibility == "all" else ())
        if each.requirements.accelerator and each.requirements.predictable and not each.kueue
    ]


def has_borrowers_below(shares: TeamShares, rank: Rank) -> bool:
    """A quick first test, on the teams' counts alone."""
    rules = shares.rules
    return any(
        Rank(True, -rules.terms(team).tier) > rank and shares.borrowed(team)
        for team in (NO_TEAM, *rules.teams)
    )
