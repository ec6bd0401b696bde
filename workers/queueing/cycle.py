"""One pass over the waiting lines: turns, limits, reservations and placement."""

import math
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, Protocol

from workers.placement.placing import Answer, Ground, Plan, plan_for
from workers.queueing.fair_queue import LineT, Turns, Waiting
from workers.queueing.limits import at_limit, fewest_gpus, within
from workers.queueing.reservations import Book, Reservation, Reserver
from workers.queueing.shares import Shares, Usage

_FEWEST_TURNS = 32


class Terms(Protocol):
    """What the settings grant one owner."""

    @property
    def weight(self) -> float: ...
    @property
    def max_gpus(self) -> int | None: ...


@dataclass(frozen=True)
class Rules:
    terms_of: Callable[[str], Terms]
    reserve_after: float | None


class Leave(NamedTuple):
    """What a line's jobs may do in this pass."""

    pin: bool = True
    grow: bool = True
    several: bool = True


@dataclass(frozen=True)
class Moment:
    """All that a pass knows besides the lines. `leave` gives None for a line that must wait."""

    now: float
    ground: Ground
    usage: Usage
    most_starts: int
    most_floating: int = 0
    reserved_elsewhere: Set[str] = frozenset()
    leave: Callable[[str], Leave | None] = lambda _: Leave()


@dataclass(frozen=True)
class Start(Generic[LineT]):
    """The first job still in `line` starts. The caller releases `holds` from the capacity."""

    line: LineT
    plan: Plan
    holds: Sequence[str]


@dataclass
class Decision(Generic[LineT]):
    """One with starts may have stopped short. One without has looked at every line."""

    starts: list[Start[LineT]] = field(default_factory=list)
    limited: dict[str, Answer] = field(default_factory=dict)
    """The lines that wait for their owner's `max_gpus`."""
    no_room: set[str] = field(default_factory=set)
    look_again: float | None = None
    """When time alone may change the decision."""

    def look_by(self, moment: float) -> None:
        self.look_again = min(moment, self.look_again or moment)


class Scheduler:
    """What one context carries from pass to pass. It has no I/O and no clock."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.book = Book()
        self.reservations = self.book.held
        self.gpus = Shares(lambda owner: rules.terms_of(owner).weight)
        self.plain = Shares(lambda owner: rules.terms_of(owner).weight)

    def decide(self, lines: Mapping[str, LineT], moment: Moment) -> Decision[LineT]:
        self.gpus.read(moment.usage.gpus, moment.usage.typical_run)
        self.plain.read(moment.usage.plain, moment.usage.typical_run)

        def stands(each: Reservation) -> bool:
            return (
                each.line in lines
                and each.ticket in lines[each.line].front.tickets
                and each.line not in moment.reserved_elsewhere
                and moment.leave(each.line) is not None
            )

        self.book.prune(moment.now, stands)
        return _Pass[LineT](self, moment).run(lines)

    def in_the_way(self, line: Waiting, ground: Ground) -> Answer | None:
        """For a line that found no room in the last pass, although the cluster has some."""
        plan = plan_for(ground, line.candidates, line.count)
        wanted = {slot.node for slot in plan.slots} if plan else set()
        for each in self.reservations.values():
            if each.line != line.id and (nodes := sorted(wanted.intersection(each.nodes))):
                message = f"the room on {nodes[0]} is reserved for a job of {each.owner}"
                return Answer("later", "Reserved", f"{message} that has waited long")
        return None


class _Pass(Generic[LineT]):
    def __init__(self, scheduler: Scheduler, moment: Moment) -> None:
        self._scheduler = scheduler
        self._rules = scheduler.rules
        self._reservations = scheduler.reservations
        self._moment = moment
        self._reserver = Reserver(
            scheduler.book,
            moment.ground,
            moment.now,
            self._rules.reserve_after,
            moment.reserved_elsewhere,
        )
        self._decision: Decision[LineT] = Decision()
        self._floating_room = moment.most_floating
        self._granted: dict[str, int] = {}
        self._kept: dict[str, int] = {}  # of an owner's limit, for their first overdue job

    def run(self, lines: Mapping[str, LineT]) -> Decision[LineT]:
        turns = Turns(lines.values(), self._scheduler.gpus, self._scheduler.plain)
        patience = math.inf
        for turn, (line, place) in enumerate(turns):
            if len(self._decision.starts) >= self._moment.most_starts or turn > patience:
                break
            leave = self._moment.leave(line.id)
            if leave and (leave.several or not place) and (plan := self._try(line, place, leave)):
                self._start(line, place, plan)
                turns.take(plan.gpus)
                # A start does not wait on a long search for more: another pass follows it.
                patience = 2 * turn + _FEWEST_TURNS
            elif place and self._overdue(line):
                # The job now first may be overdue too. The next pass will know, and can reserve.
                break
        self._reserver.fences.lift()
        if self._reserver.look_again:
            self._decision.look_by(self._reserver.look_again)
        return self._decision

    def _try(self, line: LineT, place: int, leave: Leave) -> Plan | None:
        owner, ticket, candidates = line.owner, line.front.tickets[place], line.candidates
        if (limit := self._rules.terms_of(owner).max_gpus) is not None:
            held = self._moment.usage.gpus_of(owner) + self._granted.get(owner, 0)
            kept = self._kept.get(owner, 0)
            if not (candidates := within(candidates, line.count, limit - held - kept)):
                self._decision.limited[line.id] = at_limit(held, kept, limit)
                self._scheduler.book.forget(line.id)
                if not place and self._overdue(line):
                    self._keep_limit(line, limit)
                return None

        self._reserver.fences.around(self._reservations, owner, ticket)
        plan = plan_for(
            self._moment.ground,
            candidates,
            line.count,
            may_pin=leave.pin,
            may_float=self._floating_room > 0,
            may_grow=leave.grow,
        )
        if plan is None:
            self._decision.no_room.add(line.id)
            if not place and self._overdue(line):
                self._reserver.reserve(line, candidates)
                if limit is not None and line.id in self._reservations:
                    self._keep_limit(line, limit)
        return plan

    def _start(self, line: LineT, place: int, plan: Plan) -> None:
        starts = self._decision.starts
        holds = [f"plan/{len(starts)}/{rank}" for rank in range(len(plan.slots))]
        for key, slot in zip(holds, plan.slots, strict=True):
            self._moment.ground.capacity.hold(key, slot, plan.candidate.demand)
        starts.append(Start(line, plan, holds))
        self._floating_room -= not plan.pinned
        self._granted[line.owner] = self._granted.get(line.owner, 0) + plan.gpus
        if (own := self._reservations.get(line.id)) and own.ticket == line.front.tickets[place]:
            self._scheduler.book.forget(line.id)

    def _overdue(self, line: LineT) -> bool:
        if self._rules.reserve_after is None:
            return False
        due = line.front.queued_at + self._rules.reserve_after
        if due > self._moment.now:
            self._decision.look_by(due)
        return due <= self._moment.now or line.id in self._reservations

    def _keep_limit(self, line: LineT, limit: int) -> None:
        """Else the owner's own small jobs could use up the limit for ever."""
        if line.owner not in self._kept:
            allowed = within(line.candidates, line.count, limit)
            if able := [c for c in allowed if self._moment.ground.could_run(c.demand, line.count)]:
                self._kept[line.owner] = fewest_gpus(able, line.count)
