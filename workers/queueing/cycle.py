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
from workers.queueing.fair_queue import FairQueue, OwnerTurn
from workers.queueing.limits import PendingLimit, at_limit, fewest_gpus, within
from workers.queueing.owner_queue import LineT, SortKey
from workers.queueing.reservations import Reservation, ReservationTable, Reserver
from workers.queueing.shares import Shares, UsageUpdate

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


@dataclass(frozen=True)
class Start(Generic[LineT]):
    """The decision to start the first job still in `line`. Its room is held meanwhile."""

    line: LineT
    placement: Placement
    hold: Hold


class Scheduler(Generic[LineT]):
    """What one context carries from cycle to cycle. It has no I/O and no clock.

    A line that found no room is not tried again until it changes, or `backlog.rescan` is called.
    """

    def __init__(self, config: SchedulerConfig, holds: Holds) -> None:
        self.holds = holds
        self.config = config
        self.backlog = Backlog[LineT]()
        self.reservation_table = ReservationTable()
        self.reservations = self.reservation_table.by_line
        self.gpus = Shares(lambda owner: self.config.quota_of(owner).weight)
        self.plain = Shares(lambda owner: self.config.quota_of(owner).weight)
        self.kept: dict[str, tuple[LineT, int]] = {}
        """By owner, their first overdue line, and how much of `max_gpus` is kept for it."""
        self.look_again = math.inf
        """When time alone may let another job start."""

    def read_usage(self, usage: UsageUpdate) -> None:
        self.plain.read(usage.plain, usage)
        for owner in self.gpus.read(usage.gpus, usage):
            if self.config.quota_of(owner).max_gpus is not None:
                self.backlog.rescan(owner)

    def decide(self, given: CycleInput) -> list[Start[LineT]]:
        self.gpus.begin_cycle(given.now)
        self.plain.begin_cycle(given.now)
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
        key = line.head.sort_keys[0]
        binding = [each for each in self.reservations.values() if each.binds(line.owner, key)]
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

    def _stands(self, given: CycleInput, reservation: Reservation) -> bool:
        line = self.backlog.lines.get(reservation.line)
        return (
            line is not None
            and reservation.sort_key in line.head.sort_keys
            and line.id not in given.reserved_elsewhere
            and given.permissions(line.id) is not None
        )


class _Cycle(Generic[LineT]):
    def __init__(self, scheduler: Scheduler[LineT], given: CycleInput) -> None:
        self._scheduler = scheduler
        self._config = scheduler.config
        self._reservations = scheduler.reservations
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
        scheduler = self._scheduler
        queue = FairQueue(self._turns(True), self._turns(False), scheduler.gpus, scheduler.plain)
        last_turn = math.inf
        for turn, (line, place) in enumerate(queue):
            if len(self._starts) >= self._given.max_starts or turn > last_turn:
                break
            permissions = self._given.permissions(line.id)
            if (
                permissions
                and (permissions.may_start_several or not place)
                and (placement := self._try(line, place, permissions))
            ):
                self._start(line, place, placement)
                queue.take(placement.gpus)
                # A start does not wait on a long search for more: another cycle follows it.
                last_turn = 2 * turn + _MIN_TURNS
            elif place and self._overdue(line):
                # The job now first may be overdue too. The next cycle will know, and can reserve.
                break
        self._reserver.holds.release()
        self._look_again_by(self._reserver.look_again or math.inf)
        return self._starts

    def _turns(self, with_gpus: bool) -> Iterator[OwnerTurn[LineT]]:
        scans = self._scheduler.backlog.scans(with_gpus=with_gpus)
        budget = max(_CYCLE_SECONDS / (len(scans) or 1), _MIN_OWNER_SECONDS)
        for owner, scan in scans.items():
            if owner not in self._given.paused:
                has_room = partial(self._has_room, owner)
                yield OwnerTurn(owner, scan, has_room, budget, self._given.timer)

    def _has_room(self, owner: str, candidate: Candidate, count: int, key: SortKey) -> bool:
        candidates = within([candidate], count, self._scheduler.gpus_left(owner, key))
        return bool(self._place(owner, key, candidates, count, LinePermissions()))

    def _try(self, line: LineT, place: int, permissions: LinePermissions) -> Placement | None:
        key = line.head.sort_keys[place]
        candidates = within(line.candidates, line.count, self._scheduler.gpus_left(line.owner, key))
        if not candidates:
            self._scheduler.reservation_table.forget(line.id)
        elif placement := self._place(line.owner, key, candidates, line.count, permissions):
            return placement
        if not place and self._overdue(line):
            if candidates:
                self._reserver.reserve(line, candidates)
            if not candidates or line.id in self._reservations:
                self._keep_limit(line)
        return None

    def _place(
        self,
        owner: str,
        key: SortKey,
        candidates: Sequence[Candidate],
        count: int,
        permissions: LinePermissions,
    ) -> Placement | None:
        self._reserver.holds.apply(self._reservations, owner, key)
        return place_job(
            self._given.cluster,
            candidates,
            count,
            may_pin=permissions.may_pin,
            may_leave_unpinned=self._given.pending.allows(owner),
            may_ask_autoscaler=permissions.may_ask_autoscaler,
        )

    def _start(self, line: LineT, place: int, placement: Placement) -> None:
        scheduler = self._scheduler
        hold = scheduler.holds.add(placement.slots, placement.candidate.requirements)
        self._starts.append(Start(line, placement, hold))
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
