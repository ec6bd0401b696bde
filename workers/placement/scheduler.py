"""One pass over the waiting lines: turns, limits, reservations and placement."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Generic, NamedTuple, Protocol

from workers.placement.limits import at_limit, fewest_gpus, within
from workers.placement.order import LineT, Turns, Waiting
from workers.placement.reservations import Fences, Reservation, nearest_slots
from workers.placement.shares import Shares, Usage
from workers.placement.strategy import Answer, Candidate, Ground, Plan, plan_for

# Choosing nodes costs far more than finding that a line has no room, so it is rationed.
_REVIEW_SECONDS = 5.0
_MOST_SEARCHES = 8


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
    max_reservations: int = 2
    most_spares: int = 2
    """A reservation gains a node each `reserve_after`, in case its first never comes free."""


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
    starts: list[Start[LineT]] = field(default_factory=list)
    limited: dict[str, Answer] = field(default_factory=dict)
    """The lines that wait for their owner's `max_gpus`."""
    no_room: set[str] = field(default_factory=set)
    look_again: float | None = None
    """When time alone may change the decision."""


class Scheduler:
    """What one context carries from pass to pass. It has no I/O and no clock."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.reservations: dict[str, Reservation] = {}
        self.searched: dict[str, float] = {}
        """When nodes were last sought for each line, if that was lately."""
        self.gpus = Shares(lambda owner: rules.terms_of(owner).weight)
        self.plain = Shares(lambda owner: rules.terms_of(owner).weight)

    def decide(self, lines: Mapping[str, LineT], moment: Moment) -> Decision[LineT]:
        self.gpus.read(moment.usage.gpus, moment.usage.typical_run)
        self.plain.read(moment.usage.plain, moment.usage.typical_run)
        lately = moment.now - _REVIEW_SECONDS
        self.searched = {line: at for line, at in self.searched.items() if at > lately}
        self.reservations = {
            line: each
            for line, each in self.reservations.items()
            if line in lines
            and each.ticket in lines[line].front.tickets
            and line not in moment.reserved_elsewhere
            and moment.leave(line)
        }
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
        self._fences = Fences(moment.ground.capacity)
        self._decision: Decision[LineT] = Decision()
        self._floating_room = moment.most_floating
        self._searches = _MOST_SEARCHES
        self._granted: dict[str, int] = {}
        self._kept: dict[str, int] = {}  # of an owner's limit, for their first overdue job

    def run(self, lines: Mapping[str, LineT]) -> Decision[LineT]:
        turns = Turns(lines.values(), self._scheduler.gpus, self._scheduler.plain)
        for line, place in turns:
            if len(self._decision.starts) >= self._moment.most_starts:
                break
            leave = self._moment.leave(line.id)
            if leave and (leave.several or not place) and (plan := self._try(line, place, leave)):
                self._start(line, place, plan)
                turns.take(plan.gpus)
        self._fences.around([])
        return self._decision

    def _try(self, line: LineT, place: int, leave: Leave) -> Plan | None:
        owner, ticket, candidates = line.owner, line.front.tickets[place], line.candidates
        if (limit := self._rules.terms_of(owner).max_gpus) is not None:
            held = self._moment.usage.gpus_of(owner) + self._granted.get(owner, 0)
            kept = self._kept.get(owner, 0)
            if not (candidates := within(candidates, line.count, limit - held - kept)):
                self._decision.limited[line.id] = at_limit(held, kept, limit)
                self._reservations.pop(line.id, None)
                if not place and self._overdue(line):
                    self._keep_limit(line, limit)
                return None

        if self._reservations:
            self._fences.around([r for r in self._reservations.values() if r.binds(owner, ticket)])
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
                self._reserve(line, candidates)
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
            del self._reservations[line.id]
            self._scheduler.searched.pop(line.id, None)
            self._fences.around([])

    def _overdue(self, line: LineT) -> bool:
        if self._rules.reserve_after is None:
            return False
        due = line.front.queued_at + self._rules.reserve_after
        if due > self._moment.now:
            self._decision.look_again = min(due, self._decision.look_again or due)
        return due <= self._moment.now or line.id in self._reservations

    def _keep_limit(self, line: LineT, limit: int) -> None:
        """Else the owner's own small jobs could use up the limit for ever."""
        if line.owner not in self._kept:
            allowed = within(line.candidates, line.count, limit)
            if able := [c for c in allowed if self._moment.ground.could_run(c.demand, line.count)]:
                self._kept[line.owner] = fewest_gpus(able, line.count)

    def _reserve(self, line: LineT, candidates: Sequence[Candidate]) -> None:
        """Makes the line's reservation, or moves it to nodes that have come nearer to free."""
        moment, ticket = self._moment, line.front.tickets[0]
        if (
            not self._searches
            or line.id in self._scheduler.searched
            or line.id in moment.reserved_elsewhere
            or moment.ground.sight != "all"
        ):
            return
        own = self._reservations.get(line.id)
        others = [each for each in self._reservations.values() if each is not own]
        ahead = [each for each in others if each.binds(line.owner, ticket)]
        if len(ahead) >= self._rules.max_reservations:
            return
        self._searches -= 1
        self._scheduler.searched[line.id] = moment.now
        self._reservations.pop(line.id, None)
        if found := self._search(line, candidates, own, ahead):
            # It displaces what its owner's later jobs have reserved, where it has to.
            later = sorted((each for each in others if each not in ahead), key=lambda r: r.ticket)
            apart = [each for each in later if set(each.nodes).isdisjoint(found.nodes)]
            kept = [*ahead, found, *apart][: self._rules.max_reservations]
            self._reservations.clear()
            self._reservations.update((each.line, each) for each in kept)
        self._fences.around([])

    def _search(
        self,
        line: LineT,
        candidates: Sequence[Candidate],
        own: Reservation | None,
        ahead: Sequence[Reservation],
    ) -> Reservation | None:
        now, capacity = self._moment.now, self._moment.ground.capacity
        age = now - own.made_at if own else 0.0
        spare = min(self._rules.most_spares, int(age / (self._rules.reserve_after or 1)))
        taken = {node for each in ahead for node in each.nodes}
        for _, demand, queued in candidates:
            if queued or not demand.predictable:
                continue
            nodes = set(own.nodes if own else ())
            if slots := nearest_slots(capacity, demand, line.count, spare, taken, nodes):
                if own:
                    return replace(own, demand=demand, slots=slots)
                return Reservation(line.id, line.owner, line.front.tickets[0], demand, slots, now)
        return None
