"""One scheduling cycle over the waiting lines: fair order, limits, reservations and placement."""

import math
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, Protocol

from broker.model.reasons import Reason
from workers.placement.fit import FitResult
from workers.placement.holds import Hold, Holds
from workers.placement.placing import ClusterState, Placement, place_job
from workers.queueing.fair_queue import FairQueue, LineT, WaitingLine
from workers.queueing.limits import at_limit, fewest_gpus, within
from workers.queueing.reservations import Reservation, ReservationTable, Reserver
from workers.queueing.shares import CurrentUsage, Shares

_MIN_TURNS = 32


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
    usage: CurrentUsage
    max_starts: int
    max_unpinned: int = 0
    reserved_elsewhere: Set[str] = frozenset()
    permissions: Callable[[str], LinePermissions | None] = lambda _: LinePermissions()


@dataclass(frozen=True)
class Start(Generic[LineT]):
    """The decision to start the first job still in `line`. Its room is held meanwhile."""

    line: LineT
    placement: Placement
    hold: Hold


@dataclass
class Decision(Generic[LineT]):
    """What a cycle chose. One that starts nothing has looked at every line."""

    starts: list[Start[LineT]] = field(default_factory=list)
    limited: dict[str, FitResult] = field(default_factory=dict)
    """The lines that wait for their owner's `max_gpus`."""
    no_room: set[str] = field(default_factory=set)
    look_again: float | None = None
    """When time alone may change the decision."""

    def look_by(self, given: float) -> None:
        self.look_again = min(given, self.look_again or given)


class Scheduler:
    """What one context carries from cycle to cycle. It has no I/O and no clock."""

    def __init__(self, config: SchedulerConfig, holds: Holds) -> None:
        self.holds = holds
        self.config = config
        self.reservation_table = ReservationTable()
        self.reservations = self.reservation_table.by_line
        self.gpus = Shares(lambda owner: config.quota_of(owner).weight)
        self.plain = Shares(lambda owner: config.quota_of(owner).weight)

    def decide(self, lines: Mapping[str, LineT], given: CycleInput) -> Decision[LineT]:
        self.gpus.read(given.usage.gpus, given.usage.typical_run)
        self.plain.read(given.usage.plain, given.usage.typical_run)

        def stands(each: Reservation) -> bool:
            return (
                each.line in lines
                and each.sort_key in lines[each.line].head.sort_keys
                and each.line not in given.reserved_elsewhere
                and given.permissions(each.line) is not None
            )

        self.reservation_table.prune(given.now, stands)
        return _Cycle[LineT](self, given).run(lines)

    def in_the_way(self, line: WaitingLine, cluster: ClusterState) -> FitResult | None:
        """For a line that found no room in the last cycle, although the cluster has some."""
        placement = place_job(cluster, line.candidates, line.count)
        wanted = {slot.node for slot in placement.slots} if placement else set()
        for each in self.reservations.values():
            if each.line != line.id and (nodes := sorted(wanted.intersection(each.nodes))):
                message = f"the room on {nodes[0]} is reserved for a job of {each.owner}"
                return FitResult("later", Reason.RESERVED, f"{message} that has waited long")
        return None


class _Cycle(Generic[LineT]):
    def __init__(self, scheduler: Scheduler, given: CycleInput) -> None:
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
        self._decision: Decision[LineT] = Decision()
        self._max_unpinned = given.max_unpinned
        self._granted: dict[str, int] = {}
        self._kept: dict[str, int] = {}  # of an owner's limit, for their first overdue job

    def run(self, lines: Mapping[str, LineT]) -> Decision[LineT]:
        turns = FairQueue(lines.values(), self._scheduler.gpus, self._scheduler.plain)
        last_turn = math.inf
        for turn, (line, place) in enumerate(turns):
            if len(self._decision.starts) >= self._given.max_starts or turn > last_turn:
                break
            permissions = self._given.permissions(line.id)
            if (
                permissions
                and (permissions.may_start_several or not place)
                and (placement := self._try(line, place, permissions))
            ):
                self._start(line, place, placement)
                turns.take(placement.gpus)
                # A start does not wait on a long search for more: another cycle follows it.
                last_turn = 2 * turn + _MIN_TURNS
            elif place and self._overdue(line):
                # The job now first may be overdue too. The next cycle will know, and can reserve.
                break
        self._reserver.holds.release()
        if self._reserver.look_again:
            self._decision.look_by(self._reserver.look_again)
        return self._decision

    def _try(self, line: LineT, place: int, permissions: LinePermissions) -> Placement | None:
        owner, sort_key, candidates = line.owner, line.head.sort_keys[place], line.candidates
        if (limit := self._config.quota_of(owner).max_gpus) is not None:
            in_use = self._given.usage.gpus_of(owner) + self._granted.get(owner, 0)
            kept = self._kept.get(owner, 0)
            if not (candidates := within(candidates, line.count, limit - in_use - kept)):
                self._decision.limited[line.id] = at_limit(in_use, kept, limit)
                self._scheduler.reservation_table.forget(line.id)
                if not place and self._overdue(line):
                    self._keep_limit(line, limit)
                return None

        self._reserver.holds.apply(self._reservations, owner, sort_key)
        placement = place_job(
            self._given.cluster,
            candidates,
            line.count,
            may_pin=permissions.may_pin,
            may_leave_unpinned=self._max_unpinned > 0,
            may_ask_autoscaler=permissions.may_ask_autoscaler,
        )
        if placement is None:
            self._decision.no_room.add(line.id)
            if not place and self._overdue(line):
                self._reserver.reserve(line, candidates)
                if limit is not None and line.id in self._reservations:
                    self._keep_limit(line, limit)
        return placement

    def _start(self, line: LineT, place: int, placement: Placement) -> None:
        hold = self._scheduler.holds.add(placement.slots, placement.candidate.requirements)
        self._decision.starts.append(Start(line, placement, hold))
        self._max_unpinned -= not placement.pinned
        self._granted[line.owner] = self._granted.get(line.owner, 0) + placement.gpus
        if (own := self._reservations.get(line.id)) and own.sort_key == line.head.sort_keys[place]:
            self._scheduler.reservation_table.forget(line.id)

    def _overdue(self, line: LineT) -> bool:
        if self._config.reserve_after is None:
            return False
        due = line.head.queued_at + self._config.reserve_after
        if due > self._given.now:
            self._decision.look_by(due)
        return due <= self._given.now or line.id in self._reservations

    def _keep_limit(self, line: LineT, limit: int) -> None:
        """Else the owner's own small jobs could use up the limit for ever."""
        if line.owner not in self._kept:
            allowed = within(line.candidates, line.count, limit)
            if able := [
                c for c in allowed if self._given.cluster.could_run(c.requirements, line.count)
            ]:
                self._kept[line.owner] = fewest_gpus(able, line.count)
