"""What teams add to a scheduling cycle: which models a job may take, and whom it may stop."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from broker.model.reasons import Reason
from workers.placement.fit import FitResult
from workers.placement.placing import Candidate, ClusterState, Placement, kept_to_models
from workers.queueing.limits import fewest_gpus, within
from workers.queueing.preemption import (
    Preemption,
    Preemptor,
    RunningJob,
    RunningJobs,
    could_preempt,
    has_borrowers_below,
)
from workers.queueing.teams import Rank, TeamShares

# A search for victims costs far more than finding that a line has no room.
_RETRY_SECONDS = 1.0
_FORGET_SECONDS = 5.0


class Request(Protocol):
    """A job that wants `count` pods."""

    @property
    def id(self) -> str: ...
    @property
    def owner(self) -> str: ...
    @property
    def count(self) -> int: ...
    @property
    def preemptible(self) -> bool: ...


class Grant(NamedTuple):
    """On what terms a job starts. Other workers claim too, so Redis checks the terms again."""

    borrows: bool = True
    victims: Sequence[RunningJob] = ()
    """The jobs that must have stopped before it has its room."""
    floors: Mapping[RunningJob, int] = {}
    """For each that is to be stopped, the fewest GPUs of its model that its team may be left."""


class _Wait(NamedTuple):
    """A job waits for borrowers to reach `min_runtime`, so no more may start on its model."""

    owner: str
    model: str
    rank: Rank
    until: float


class Entitlements:
    """Applies the teams' rules in one context. It outlasts the cycles."""

    def __init__(self, shares: TeamShares) -> None:
        self.shares = shares
        self.look_again = math.inf
        self._rules = shares.rules
        self._waits: dict[str, _Wait] = {}
        self._retry_at: dict[Hashable, float] = {}
        self._preemptors: dict[Rank, Preemptor] = {}
        self._reclaimed: set[str] = set()
        self._now = 0.0

    def begin_cycle(self, now: float, is_waiting: Callable[[str], bool]) -> bool:
        """Returns whether jobs that were held back may now start."""
        self.shares.begin_cycle(now)
        self._now, self.look_again, self._preemptors, self._reclaimed = now, math.inf, {}, set()
        self._retry_at = {key: at for key, at in self._retry_at.items() if at > now}
        over = [
            line
            for line, wait in self._waits.items()
            if not is_waiting(line)
            or now > wait.until + _FORGET_SECONDS
            or not self.may_preempt(wait.rank)
            or not (wait.rank.borrows or self.shares.is_below_guarantee(wait.owner))
        ]
        for line in over:
            del self._waits[line]
        return bool(over)

    def permitted(
        self, job: Request, candidates: Sequence[Candidate], cluster: ClusterState
    ) -> Sequence[Candidate]:
        """The options that keep to the team's `max_gpus`, and off what is guaranteed to others."""
        candidates = within(candidates, job.count, self.shares.gpus_left(job.owner))
        if job.preemptible:
            return candidates
        return kept_to_models(
            cluster.capacity,
            candidates,
            lambda model, units: self.shares.may_protect(job.owner, model, units * job.count),
        )

    def guaranteed(
        self, owner: str, candidates: Sequence[Candidate], count: int, cluster: ClusterState
    ) -> Sequence[Candidate]:
        """The options that are within the guarantee of the owner's team."""
        if not self.shares.is_below_guarantee(owner):
            return ()
        team = self._rules.team_of(owner)
        return kept_to_models(
            cluster.capacity,
            [each for each in candidates if each.requirements.accelerator],
            lambda model, units: units * count <= self.shares.unused_guarantee(team, model),
        )

    def not_held_back(
        self, candidates: Sequence[Candidate], rank: Rank, cluster: ClusterState
    ) -> Sequence[Candidate]:
        """A new borrower would be safe for `min_runtime`, and could keep the job waiting on."""
        if not (closed := {wait.model for wait in self._waits.values() if wait.rank < rank}):
            return candidates
        return kept_to_models(cluster.capacity, candidates, lambda model, _: model not in closed)

    def may_preempt(self, rank: Rank) -> bool:
        return has_borrowers_below(self.shares, rank)

    def preempt(
        self,
        job: Request,
        candidates: Sequence[Candidate],
        rank: Rank,
        cluster: ClusterState,
        running: RunningJobs,
    ) -> Preemption | None:
        """If the victims are too young, it holds back further borrowers until they are not."""
        if job.id in self._waits and self._waits[job.id].rank < rank:
            return None
        able = could_preempt(cluster, self.not_held_back(candidates, rank, cluster))
        search = (rank, job.count, *(each.requirements for each in able))
        if (retry_at := self._retry_at.get(search)) is not None:
            # Unless it failed in this very cycle, the cluster may have changed since.
            if retry_at < self._now + _RETRY_SECONDS:
                self.look_again = min(self.look_again, retry_at)
            return None
        self._waits.pop(job.id, None)
        if not (able and self.may_preempt(rank)):
            return None
        if rank not in self._preemptors:
            jobs = (
                replace(each, state="reclaimed") if each.id in self._reclaimed else each
                for each in running()
            )
            self._preemptors[rank] = Preemptor(self.shares, rank, jobs, self._now)
        preemptor = self._preemptors[rank]
        if found := preemptor.plan(cluster, able, job.count):
            return found
        self._retry_at[search] = self._now + _RETRY_SECONDS
        if later := preemptor.plan_for_later(cluster, able, job.count):
            until = preemptor.next_ripening
            self._waits[job.id] = _Wait(job.owner, _model_of(later.placement), rank, until)
            self.look_again = min(self.look_again, until)
        return None

    def grant(self, job: Request, placement: Placement, victims: Sequence[RunningJob]) -> Grant:
        """Counts the job in place of its victims."""
        self._waits.pop(job.id, None)
        self._preemptors, shares, floors = {}, self.shares, {}
        if not placement.gpus:
            return Grant()
        for each in (victim for victim in victims if not victim.stopping):
            self._reclaimed.add(each.id)
            shares.grant(each.owner, each.model, -each.gpus, preemptible=True)
            team = self._rules.team_of(each.owner)
            floors[each] = shares.held(team, each.model) + min(
                0, shares.unused_guarantee(team, each.model)
            )
        model = _model_of(placement)
        shares.grant(job.owner, model, placement.gpus, preemptible=job.preemptible)
        borrows = shares.unused_guarantee(self._rules.team_of(job.owner), model) < 0
        return Grant(borrows, victims, floors)

    def obstacle(
        self, job: Request, candidates: Sequence[Candidate], cluster: ClusterState
    ) -> FitResult | None:
        """The rule that keeps the job from starting, if there is one."""
        team, left = self._rules.team_of(job.owner), self.shares.gpus_left(job.owner)
        limit = self._rules.terms(team).max_gpus
        if not candidates:
            return None
        if not within(candidates, job.count, limit):
            asked = fewest_gpus(candidates, job.count)
            message = f"asks for {asked} GPUs, and the max_gpus of its team {team} is {limit}"
            return FitResult("never", Reason.OVER_GPU_LIMIT, message)
        if not within(candidates, job.count, left):
            message = (
                f"its team {team} has only {max(left or 0, 0)} left of its max_gpus of {limit}"
            )
            return FitResult("later", Reason.GPU_LIMIT_REACHED, message)
        if not (permitted := self.permitted(job, candidates, cluster)):
            message = "it is not preemptible, so it may not borrow what is guaranteed to others"
            return FitResult("later", Reason.GUARANTEED_TO_OTHERS, message)
        if job.id in self._waits:
            message = "it will stop jobs that borrow GPUs, once they have run for min_runtime"
            return FitResult("later", Reason.RECLAIMING, message)
        borrows = not self.guaranteed(job.owner, permitted, job.count, cluster)
        if not self.not_held_back(permitted, self._rules.rank(job.owner, borrows=borrows), cluster):
            message = "the GPUs are kept for a job within its team's guarantee, or of a higher tier"
            return FitResult("later", Reason.RESERVED, message)
        return None

    def preview(
        self,
        job: Request,
        candidates: Sequence[Candidate],
        cluster: ClusterState,
        running: RunningJobs,
        now: float,
    ) -> tuple[Sequence[RunningJob], bool]:
        """The jobs that it would stop, and whether they have yet to reach `min_runtime`."""
        permitted = could_preempt(cluster, self.permitted(job, candidates, cluster))
        own = self.guaranteed(job.owner, permitted, job.count, cluster)
        for options, borrows in ((own, False), (permitted, True)):
            rank = self._rules.rank(job.owner, borrows=borrows)
            if options and self.may_preempt(rank):
                preemptor = Preemptor(self.shares, rank, running(), now)
                if found := preemptor.plan(cluster, options, job.count):
                    return found.victims, False
                if found := preemptor.plan_for_later(cluster, options, job.count):
                    return found.victims, True
        return (), False


def _model_of(placement: Placement) -> str:
    return device.model if (device := placement.devices[0]) else ""
