"""Which jobs hold a reservation in one context."""

from collections.abc import Callable, Hashable, Sequence, Set

from workers.placement.placing import Candidate, Ground
from workers.placement.requirements import Demand
from workers.queueing.fair_queue import Waiting
from workers.queueing.reservations import Fences, Reservation, Search

# Choosing nodes costs far more than finding that a line has no room, so it is rationed.
_REVIEW_SECONDS = 5.0
_RETRY_SECONDS = 60.0
_MOST_SEARCHES = 4
_SEARCH_PAUSE_SECONDS = 0.5
# Each time this many `reserve_after` pass, one more node is kept, in case the others stay busy.
_WIDEN_AFTER = 4
_MOST_SPARES = 4


class Book:
    """The reservations, by line. It outlasts the passes."""

    def __init__(self) -> None:
        self.held: dict[str, Reservation] = {}
        self.next_search: dict[str, float] = {}

    def forget(self, line: str) -> None:
        if self.held.pop(line, None):
            self.next_search.pop(line, None)

    def prune(self, now: float, stands: Callable[[Reservation], bool]) -> None:
        self.next_search = {line: at for line, at in self.next_search.items() if at > now}
        for each in list(self.held.values()):
            if not stands(each):
                self.forget(each.line)


class Reserver:
    """For one pass, which offers it the overdue lines that have no room, each in its turn."""

    def __init__(
        self, book: Book, ground: Ground, now: float, after: float | None, elsewhere: Set[str]
    ) -> None:
        self.fences = Fences(ground.capacity)
        self.look_again: float | None = None
        self._book = book
        self._ground = ground
        self._now = now
        self._after = after
        self._elsewhere = elsewhere
        self._searches = _MOST_SEARCHES
        self._models: dict[Hashable, list[str | None]] = {}
        # Whose turn it is for each model, where their reservation is in another context.
        self._owed: dict[str | None, str] = {}

    def reserve(self, line: Waiting, candidates: Sequence[Candidate]) -> None:
        """Makes the line's reservation, or moves it to nodes that have come nearer to free."""
        ground, ticket = self._ground, line.front.tickets[0]
        if line.id in self._elsewhere:
            for _, demand, _ in candidates:
                if ground.could_run(demand, line.count):
                    for model in self._models_for(demand):
                        self._owed.setdefault(model, line.owner)
            return
        if line.id in self._book.next_search:
            return
        others = [each for each in self._book.held.values() if each.line != line.id]
        ahead = [each for each in others if each.binds(line.owner, ticket)]
        options = [
            (demand, models)
            for _, demand, queued in candidates
            if demand.predictable
            and not queued
            and (models := self._open_models(line, demand, ahead))
        ]
        if not options or ground.sight != "all":
            return
        if not self._searches:
            self.look_again = self._now + _SEARCH_PAUSE_SECONDS
            return
        self._searches -= 1
        self.fences.lift()
        found = self._search(line, options, ahead)
        self._book.next_search[line.id] = self._now + (_REVIEW_SECONDS if found else _RETRY_SECONDS)
        if found:
            self._book.held[line.id] = found
            for each in others:
                if each.model == found.model:  # of a job that its owner puts later
                    self._book.forget(each.line)

    def _open_models(
        self, line: Waiting, demand: Demand, ahead: Sequence[Reservation]
    ) -> list[str | None]:
        """One job at a time for each model: more leave GPUs idle, and all wait the longer."""
        closed = {each.model for each in ahead}
        if line.id not in self._book.held:
            closed.update(model for model, owner in self._owed.items() if owner != line.owner)
        return [model for model in self._models_for(demand) if model not in closed]

    def _models_for(self, demand: Demand) -> list[str | None]:
        kind = (demand.wish, demand.tolerations, demand.spot)
        if kind not in self._models:
            self._models[kind] = self._ground.capacity.models(demand)
        return self._models[kind]

    def _search(
        self,
        line: Waiting,
        options: Sequence[tuple[Demand, list[str | None]]],
        ahead: Sequence[Reservation],
    ) -> Reservation | None:
        now, own = self._now, self._book.held.pop(line.id, None)
        ticket, made_at = (own.ticket, own.made_at) if own else (line.front.tickets[0], now)
        spare = min(_MOST_SPARES, int((now - made_at) / (_WIDEN_AFTER * (self._after or 0.001))))
        taken = {node for each in ahead for node in each.nodes}
        for demand, models in options:
            search = Search(self._ground.capacity, demand, taken, set(own.nodes if own else ()))
            if slots := search.nearest(models, line.count, spare):
                return Reservation(line.id, line.owner, ticket, demand, slots, made_at)
        return None
