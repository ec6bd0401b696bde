"""One scheduling cycle over the waiting lines: fair order, limits, reservations and placement."""

import math
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, NamedTuple, Protocol

from broker.model.reasons import Reason
from workers.placement.fit import FitResult
from workers.placement.holds import Hold, Holds
from workers.placement.placing import Candidate, ClusterState, Placement, place_job
from workers.queueing.backlog import Backlog
from workers.queueing.entitlements import Entitlements, Grant
from workers.queueing.fair_queue import FairOrder, FairQueue, OwnersAlone, OwnerTurn
from workers.queueing.limits import PendingLimit, at_limit, fewest_gpus, within
from workers.queueing.owner_queue import LineT, SortKey
from workers.queueing.preemption import Preemption, RunningJob, RunningJobs
from workers.queueing.reservations import Reservation, ReservationTable, Reserver
from workers.queueing.shares import Shares, UsageUpdate
from workers.queueing.teams import Rank, TeamRules, TeamShares

_MIN_TURNS = 32
# What the owners may spend on lines that do not start, before the rest waits for the next cycle.
_CYCLE_SECONDS = 0.01
_MIN_OWNER_SECONDS = 0.0002


class OwnerQuota(Protocol):
    """What the settings grant one owner."""

    @property
    def weight(self) -> float: ...
    @property
    def max_gpus(self) -> int | None: ...


@dataclass(frozen=True)
class SchedulerConfig:
    """What the worker config says about scheduling."""

    quota_of: Callable[[str], OwnerQuota]
    reserve_after: float | None
    teams: TeamRules | None = None


class LinePermissions(NamedTuple):
    """What a line's jobs may do in this cycle."""

    may_pin: bool = True
    may_ask_autoscaler: bool = True
    may_start_several: bool = True


@dataclass(frozen=True)
class CycleInput:
    """All that a cycle knows besides the lines. A line with no `permissions` must wait."""

    now: float
    cluster: ClusterState
    max_starts: int
    pending: PendingLimit = field(default_factory=PendingLimit)
    reserved_elsewhere: Set[str] = frozenset()
    permissions: Callable[[str], LinePermissions | None] = lambda _: LinePermissions()
    paused: Set[str] = frozenset()
    """The owners who sit this cycle out."""
    timer: Callable[[], float] = lambda: 0.0
    """Seconds of computation. With a timer that stands still, a cycle is never cut short."""
    running: RunningJobs = tuple


@dataclass(frozen=True)
class Start(Generic[LineT]):
    """The decision to start the first job still in `line`. Its room is held meanwhile."""

    line: LineT
    placement: Placement
    hold: Hold
    grant: Grant


class Scheduler(Generic[LineT]):
    """What one context carries from cycle to cycle. It has no I/O and no clock.

    A line that found no room is not tried again until it changes, or `backlog.rescan` is called.
    """

    def __init__(self, config: SchedulerConfig, holds: Holds) -> None:
        self.holds = holds
        self.backlog = Backlog[LineT]()
        self.reservation_table = ReservationTable()
        self.reservations = self.reservation_table.by_line
        self.gpus = Shares(lambda owner: self.config.quota_of(owner).weight)
        self.plain = Shares(lambda owner: self.config.quota_of(owner).weight)
        self.kept: dict[str, tuple[LineT, int]] = {}
        """By owner, their first overdue line, and how much of `max_gpus` is kept for it."""
        self.look_again = math.inf
        """When time alone may let another job start."""
        self.configure(config)

    def configure(self, config: SchedulerConfig) -> None:
        """With teams, the next usage that it reads must name every owner."""
        self.config = config
        self.teams: Entitlements | None = None
        if config.teams:
            shares = TeamShares(config.teams, lambda owner: config.quota_of(owner).weight)
            self.teams = Entitlements(shares)
        self.backlog.rescan()

    def rank_of(self, owner: str, *, borrows: bool) -> Rank:
        return self.config.teams.rank(owner, borrows=borrows) if self.config.teams else Rank()

    def read_usage(self, usage: UsageUpdate) -> None:
        if self.teams and usage.teams and self.teams.shares.read(usage.teams, usage.typical_run):
            self.backlog.rescan()
        self.plain.read(usage.plain, usage)
        for owner in self.gpus.read(usage.gpus, usage):
            if self.config.quota_of(owner).max_gpus is not None:
                self.backlog.rescan(owner)

    def decide(self, given: CycleInput) -> list[Start[LineT]]:
        self.gpus.begin_cycle(given.now)
        self.plain.begin_cycle(given.now)
        if self.teams and self.teams.begin_cycle(given.now, partial(self._may_start, given)):
            self.backlog.rescan()
        before = set(self.reservations)
        self.reservation_table.prune(given.now, partial(self._stands, given))
        if given.now >= self.look_again or self.reservations.keys() != before:
            self.backlog.rescan()
        for owner, (line, _) in list(self.kept.items()):
            if self.backlog.lines.get(line.id) is not line:
                self.backlog.rescan(owner)
            if self.backlog.is_to_be_rescanned(owner):
                del self.kept[owner]
        if self.backlog.is_to_be_rescanned():
            self.look_again, self.reservation_table.owed = math.inf, {}

        nodes = {line: each.nodes for line, each in self.reservations.items()}
        self.backlog.begin_cycle(self.teams.shares.is_below_guarantee if self.teams else _never)
        starts = _Cycle(self, given).run()
        if any(nodes[n] != getattr(self.reservations.get(n), "nodes", None) for n in nodes):
            self.backlog.rescan()
        return starts

    def gpus_left(self, owner: str, key: SortKey) -> int | None:
        """Of `max_gpus`, for the owner's job at that place in their order."""
        if (limit := self.config.quota_of(owner).max_gpus) is None:
            return None
        return limit - self.gpus.held(owner) - self._kept_from(owner, key)

    def at_limit(self, line: LineT) -> FitResult | None:
        """Says so if the line waits for its owner's `max_gpus`."""
        owner, key = line.owner, line.head.sort_keys[0]
        limit = self.config.quota_of(owner).max_gpus
        if limit is None or within(line.candidates, line.count, self.gpus_left(owner, key)):
            return None
        return at_limit(self.gpus.held(owner), self._kept_from(owner, key), limit)

    def in_the_way(self, line: LineT, cluster: ClusterState) -> FitResult | None:
        """For a line that waits although the cluster has room: the reservation that has it."""
        own = self.teams and self.teams.guaranteed(line.owner, line.candidates, line.count, cluster)
        key, rank = line.head.sort_keys[0], self.rank_of(line.owner, borrows=not own)
        binding = [each for each in self.reservations.values() if each.binds(line.owner, key, rank)]
        placement = place_job(cluster, line.candidates, line.count) if binding else None
        wanted = {slot.node for slot in placement.slots} if placement else set()
        for each in binding:
            if each.line != line.id and (nodes := sorted(wanted.intersection(each.nodes))):
                message = f"the room on {nodes[0]} is reserved for a job of {each.owner}"
                return FitResult("later", Reason.RESERVED, f"{message} that has waited long")
        return None

    def _kept_from(self, owner: str, key: SortKey) -> int:
        line, gpus = self.kept.get(owner, (None, 0))
        return gpus if line and line.head.sort_keys and line.head.sort_keys[0] < key else 0

    def _may_start(self, given: CycleInput, line_id: str) -> bool:
        return line_id in self.backlog.lines and given.permissions(line_id) is not None

    def _stands(self, given: CycleInput, reservation: Reservation) -> bool:
        line = self.backlog.lines.get(reservation.line)
        return (
            line is not None
            and reservation.sort_key in line.head.sort_keys
            and line.id not in given.reserved_elsewhere
            and given.permissions(line.id) is not None
        )


def _never(_: str) -> bool:
    return False


class _Cycle(Generic[LineT]):
    def __init__(self, scheduler: Scheduler[LineT], given: CycleInput) -> None:
        self._scheduler = scheduler
        self._config = scheduler.config
        self._reservations = scheduler.reservations
        self._teams = scheduler.teams
        self._given = given
        self._reserver = Reserver(
            scheduler.reservation_table,
            scheduler.holds,
            given.cluster,
            given.now,
            self._config.reserve_after,
            given.reserved_elsewhere,
        )
        self._starts: list[Start[LineT]] = []

    def run(self) -> list[Start[LineT]]:
        scheduler, teams = self._scheduler, self._teams
        gpus: FairOrder = teams.shares if teams else OwnersAlone(scheduler.gpus)
        plain = OwnersAlone(
            scheduler.plain, lambda owner: scheduler.rank_of(owner, borrows=True)[1]
        )
        if teams:
            turns = self._turns(with_gpus=True, guaranteed=True)
            self._serve(FairQueue(turns, (), gpus, plain), guaranteed=True)
        # Lines' heads are out of date after a start, so borrowers then wait for the next cycle.
        if not self._starts:
            queue = FairQueue(
                self._turns(with_gpus=True), self._turns(with_gpus=False), gpus, plain
            )
            self._serve(queue, guaranteed=False)
        self._reserver.holds.release()
        self._look_again_by(self._reserver.look_again or math.inf)
        self._look_again_by(teams.look_again if teams else math.inf)
        return self._starts

    def _serve(self, queue: FairQueue[LineT], *, guaranteed: bool) -> None:
        last_turn = math.inf
        for turn, (line, place) in enumerate(queue):
            if len(self._starts) >= self._given.max_starts or turn > last_turn:
                break
            permissions = self._given.permissions(line.id)
            if (
                permissions
                and (permissions.may_start_several or not place)
                and (found := self._try(line, place, permissions, guaranteed=guaranteed))
            ):
                self._start(line, place, *found)
                queue.take()
                # A start does not wait on a long search for more: another cycle follows it.
                last_turn = 2 * turn + _MIN_TURNS
            elif place and self._overdue(line):
                # The job now first may be overdue too. The next cycle will know, and can reserve.
                break

    def _turns(self, *, with_gpus: bool, guaranteed: bool = False) -> Iterator[OwnerTurn[LineT]]:
        scans = self._scheduler.backlog.scans(with_gpus=with_gpus, guaranteed=guaranteed)
        budget = max(_CYCLE_SECONDS / (len(scans) or 1), _MIN_OWNER_SECONDS)
        for owner, scan in scans.items():
            if owner not in self._given.paused:
                has_room = partial(self._has_room, owner, guaranteed)
                yield OwnerTurn(owner, scan, has_room, budget, self._given.timer)

    def _has_room(
        self, owner: str, guaranteed: bool, candidate: Candidate, count: int, key: SortKey
    ) -> bool:
        candidates = within([candidate], count, self._scheduler.gpus_left(owner, key))
        rank = self._scheduler.rank_of(owner, borrows=not guaranteed)
        if teams := self._teams:
            candidates = within(candidates, count, teams.shares.gpus_left(owner))
            if guaranteed:
                candidates = teams.guaranteed(owner, candidates, count, self._given.cluster)
            if candidates and teams.may_preempt(rank):
                return True
        return bool(self._place(owner, key, rank, candidates, count, LinePermissions()))

    def _try(
        self, line: LineT, place: int, permissions: LinePermissions, *, guaranteed: bool
    ) -> Preemption | None:
        scheduler, teams, cluster = self._scheduler, self._teams, self._given.cluster
        key = line.head.sort_keys[place]
        candidates = within(line.candidates, line.count, scheduler.gpus_left(line.owner, key))
        at_own_limit = not candidates
        own: Sequence[Candidate] = ()
        if teams:
            candidates = teams.permitted(line, candidates, cluster)
            own = teams.guaranteed(line.owner, candidates, line.count, cluster)
        if guaranteed and not own:
            return None
        if not candidates:
            scheduler.reservation_table.forget(line.id)
        elif found := self._find_room(
            line, key, candidates, own if guaranteed else (), permissions
        ):
            return found
        if not place and self._overdue(line):
            if candidates:
                rank = scheduler.rank_of(line.owner, borrows=not own)
                self._reserver.reserve(line, own or candidates, rank)
            if at_own_limit or line.id in self._reservations:
                self._keep_limit(line)
        return None

    def _find_room(
        self,
        line: LineT,
        key: SortKey,
        candidates: Sequence[Candidate],
        guaranteed: Sequence[Candidate],
        permissions: LinePermissions,
    ) -> Preemption | None:
        """Free room, even of another model, comes before victims, and victims before new nodes."""
        given, teams = self._given, self._teams
        rank = self._scheduler.rank_of(line.owner, borrows=not guaranteed)
        options = guaranteed or candidates
        place = partial(self._place, line.owner, key, count=line.count)
        if teams and permissions.may_pin and teams.may_preempt(rank):
            at_once = permissions._replace(may_ask_autoscaler=False)
            placement = place(rank, options, permissions=at_once)
            if guaranteed and not placement:
                placement = place(rank._replace(borrows=True), candidates, permissions=at_once)
            if placement:
                return Preemption(placement, ())
            self._reserver.holds.apply(self._reservations, line.owner, key, rank)
            if found := teams.preempt(line, options, rank, given.cluster, given.running):
                return found
        placement = place(rank, options, permissions=permissions)
        return Preemption(placement, ()) if placement else None

    def _place(
        self,
        owner: str,
        key: SortKey,
        rank: Rank,
        candidates: Sequence[Candidate],
        count: int,
        permissions: LinePermissions,
    ) -> Placement | None:
        if self._teams:
            candidates = self._teams.not_held_back(candidates, rank, self._given.cluster)
        self._reserver.holds.apply(self._reservations, owner, key, rank)
        return place_job(
            self._given.cluster,
            candidates,
            count,
            may_pin=permissions.may_pin,
            may_leave_unpinned=self._given.pending.allows(owner),
            may_ask_autoscaler=permissions.may_ask_autoscaler,
        )

    def _start(
        self, line: LineT, place: int, placement: Placement, victims: Sequence[RunningJob]
    ) -> None:
        scheduler = self._scheduler
        hold = scheduler.holds.add(placement.slots, placement.candidate.requirements)
        (scheduler.gpus if placement.gpus else scheduler.plain).grant(
            line.owner, placement.gpus or 1
        )
        grant = self._teams.grant(line, placement, victims) if self._teams else Grant()
        self._starts.append(Start(line, placement, hold, grant))
        if not placement.pinned:
            self._given.pending.pending[line.owner] += 1
        if (own := self._reservations.get(line.id)) and own.sort_key == line.head.sort_keys[place]:
            scheduler.reservation_table.forget(line.id)
        if line.owner in scheduler.kept and scheduler.kept[line.owner][0] is line:
            del scheduler.kept[line.owner]
            self._look_again_by(self._given.now)

    def _overdue(self, line: LineT) -> bool:
        if self._config.reserve_after is None:
            return False
        due = line.head.queued_at + self._config.reserve_after
        if due > self._given.now:
            self._look_again_by(due)
        return due <= self._given.now or line.id in self._reservations

    def _look_again_by(self, time: float) -> None:
        self._scheduler.look_again = min(self._scheduler.look_again, time)

    def _keep_limit(self, line: LineT) -> None:
        """Else the owner's own small jobs could use up `max_gpus` for ever."""
        limit = self._config.quota_of(line.owner).max_gpus
        if limit is not None and line.owner not in self._scheduler.kept:
            allowed = within(line.candidates, line.count, limit)
            cluster = self._given.cluster
            if able := [c for c in allowed if cluster.could_run(c.requirements, line.count)]:
                self._scheduler.kept[line.owner] = (line, fewest_gpus(able, line.count))
