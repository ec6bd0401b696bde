"""Choosing the running jobs to stop so that a job fits: the fewest GPUs, then the least lost work.

A greedy pass takes the cheapest way to make room for one more pod, again and again, and then spares
whoever turned out not to be needed. For a small gang, a bounded search then looks for a better set.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import Generic, NamedTuple, Protocol, TypeVar

from workers.placement.capacity import Capacity, Slot
from workers.placement.domains import in_nearest_domains
from workers.placement.gang import Room, by_rank, choose_gang
from workers.placement.node_index import NodeMatch
from workers.placement.nodes import copies, tally
from workers.placement.requests import CPU, MEMORY, PODS, Requests
from workers.placement.requirements import PodRequirements

_SPARE_NODES = 32
_MAX_STEPS_ON_A_NODE = 64
_MAX_IMPROVING_STEPS = 4000
_MAX_PODS_TO_IMPROVE = 16

_Job = TypeVar("_Job")
_Cost = tuple[int, float, int]


@dataclass(frozen=True, eq=False)
class Victim(Generic[_Job]):
    """A job that could be stopped, all of its pods together."""

    job: _Job
    gpus: int
    lost_work: float
    room: Mapping[str, Requests]
    """What it takes, by node."""
    kind: Hashable = None
    """Victims of one kind and with the same room are alike, but for their lost work."""


class Allowance(Protocol[_Job]):
    """Says which victims may be stopped together. Any part of an allowed set is allowed."""

    def take(self, victim: Victim[_Job]) -> bool: ...
    def give_back(self, victim: Victim[_Job]) -> None: ...


class Eviction(NamedTuple, Generic[_Job]):
    """The jobs to stop, and the room that the new job's pods then take."""

    victims: list[Victim[_Job]]
    slots: list[Slot]


def choose_victims(
    capacity: Capacity,
    requirements: PodRequirements,
    count: int,
    victims: Sequence[Victim[_Job]],
    allowance: Allowance[_Job],
) -> Eviction[_Job] | None:
    """None unless all `count` pods would then fit, with one model and in the domain they need."""
    clearable = _gpus_by_node(victims) if requirements.within else None
    found = (
        _Search(capacity, inside, count, victims, allowance).run()
        for model in filter(None, capacity.models(requirements))
        for inside in in_nearest_domains(
            capacity, requirements.kept_to([model]), count, clearable=clearable
        )
    )
    return min(filter(None, found), key=lambda each: cost_of(each.victims), default=None)


def _gpus_by_node(victims: Iterable[Victim[_Job]]) -> Counter[str]:
    gpus = Counter[str]()
    for victim in victims:
        for name, requests in victim.room.items():
            gpus[name] += sum(n for resource, n in requests if resource not in (CPU, MEMORY, PODS))
    return gpus


def cost_of(victims: Iterable[Victim[_Job]]) -> _Cost:
    gpus, work, number = 0, 0.0, 0
    for each in victims:
        gpus, work, number = gpus + each.gpus, work + each.lost_work, number + 1
    return gpus, work, number


class _Node(Generic[_Job]):
    """A node that could run the pods, with what would be free if the chosen victims were gone."""

    def __init__(self, match: NodeMatch, needs: Requests, victims: list[Victim[_Job]]) -> None:
        self.match, self.name, self.needs = match, match.node.info.name, needs
        self.resource = match.offer.resource if match.offer else ""
        self.victims = sorted(victims, key=lambda each: (each.gpus, each.lost_work))
        self.free = dict(match.node.free)
        self.pods = copies(needs, self.free)

    def gpus_of(self, victim: Victim[_Job]) -> int:
        return dict(victim.room[self.name]).get(self.resource, 0)

    def can_gain(self) -> bool:
        free = dict(self.free)
        for each in self.victims:
            tally(free, each.room[self.name], +1)
        return copies(self.needs, free) > self.pods


class _Search(Generic[_Job]):
    def __init__(
        self,
        capacity: Capacity,
        requirements: PodRequirements,
        count: int,
        victims: Sequence[Victim[_Job]],
        allowance: Allowance[_Job],
    ) -> None:
        self._requirements, self._count, self._allowance = requirements, count, allowance
        self._nodes = _promising_nodes(capacity, requirements, count, victims)
        self._pods = sum(node.pods for node in self._nodes.values())
        self._chosen: dict[Victim[_Job], None] = {}
        self._best: list[Victim[_Job]] | None = None
        self._seen: set[frozenset[Victim[_Job]]] = set()
        self._steps = 0

    def run(self) -> Eviction[_Job] | None:
        self._choose_greedily()
        self._remove(list(self._chosen))
        if self._count <= _MAX_PODS_TO_IMPROVE and (self._count > 1 or not self._best):
            self._steps = 0
            self._improve()
        if not self._best:
            return None
        self._add(self._best)
        rooms = [
            Room(node.match, None, node.pods, (node.free.get(node.resource, 0), node.name))
            for node in self._nodes.values()
        ]
        self._remove(self._best)
        matches = by_rank(choose_gang(rooms, self._count))
        matches.sort(key=lambda each: list(each.node.domain.labels.items()))
        return Eviction(self._best, [Slot.of(each, self._requirements) for each in matches])

    def _choose_greedily(self) -> None:
        offers = (self._offer(node) for node in self._nodes.values())
        heap = sorted(offer[:2] for offer in offers if offer)
        while heap and self._pods < self._count:
            # What was chosen since may have changed this node's price.
            if offer := self._offer(self._nodes[heapq.heappop(heap)[1]]):
                price, name, victims = offer
                if not heap or price <= heap[0][0]:
                    self._add(victims)
                heapq.heappush(heap, (price, name))
        if self._pods >= self._count:
            self._note()

    def _offer(self, node: _Node[_Job]) -> tuple[tuple[float, ...], str, list[Victim[_Job]]] | None:
        """The victims that make room on this node at the lowest cost for each pod."""
        wanted, before, best = max(self._count - self._pods, 1), self._pods, None
        for victims in self._ways_to_gain(node):
            gained = min(self._pods - before, wanted)
            price = tuple(each / gained for each in cost_of(victims))
            if best is None or price < best[0]:
                best = (price, node.name, list(victims))
        return best

    def _improve(self) -> None:
        if self._pods >= self._count:
            self._note()
            return
        for node in self._nodes.values():
            for _ in self._ways_to_gain(node) if self._steps < _MAX_IMPROVING_STEPS else ():
                chosen = frozenset(self._chosen)
                hopeful = self._best is None or cost_of(chosen) < cost_of(self._best)
                if hopeful and chosen not in self._seen:
                    self._seen.add(chosen)
                    self._improve()

    def _note(self) -> None:
        """Keeps the chosen set if it is the best so far, once the unneeded are spared."""
        spared = []
        for victim in sorted(self._chosen, key=lambda each: (-each.gpus, -each.lost_work)):
            self._remove([victim])
            if self._pods >= self._count:
                spared.append(victim)
            else:
                self._add([victim])
        if self._best is None or cost_of(self._chosen) < cost_of(self._best):
            self._best = list(self._chosen)
        self._add(spared)

    def _ways_to_gain(self, node: _Node[_Job]) -> Iterator[Sequence[Victim[_Job]]]:
        """Sets that make room for one more pod on the node. Each is chosen while it is yielded."""
        victims = [each for each in node.victims if each not in self._chosen]
        still_to_free = list(accumulate(map(node.gpus_of, reversed(victims))))[::-1]
        target, steps = node.pods + 1, _MAX_STEPS_ON_A_NODE + len(victims)
        taken: list[Victim[_Job]] = []

        def extend(start: int) -> Iterator[Sequence[Victim[_Job]]]:
            nonlocal steps
            tried = set()
            lack = target * self._requirements.units - node.free.get(node.resource, 0)
            for index, victim in enumerate(victims[start:], start):
                if steps <= 0 or still_to_free[index] < lack:
                    return
                likeness = (victim.kind, victim.gpus, *victim.room.items())
                if likeness in tried or not self._add([victim]):
                    continue
                tried.add(likeness)
                taken.append(victim)
                steps, self._steps = steps - 1, self._steps + 1
                yield from [taken] if node.pods >= target else extend(index + 1)
                self._remove([taken.pop()])

        return extend(0)

    def _add(self, victims: Iterable[Victim[_Job]]) -> bool:
        for victim in victims:
            if not self._allowance.take(victim):
                return False
            self._chosen[victim] = None
            self._free(victim, +1)
        return True

    def _remove(self, victims: Iterable[Victim[_Job]]) -> None:
        for victim in victims:
            self._allowance.give_back(victim)
            del self._chosen[victim]
            self._free(victim, -1)

    def _free(self, victim: Victim[_Job], sign: int) -> None:
        for name, requests in victim.room.items():
            if node := self._nodes.get(name):
                tally(node.free, requests, sign)
                before, node.pods = node.pods, copies(node.needs, node.free)
                self._pods += node.pods - before


def _promising_nodes(
    capacity: Capacity, requirements: PodRequirements, count: int, victims: Sequence[Victim[_Job]]
) -> dict[str, _Node[_Job]]:
    """Those that have room already, and a bounded number of those that look cheapest to clear."""
    by_node: defaultdict[str, list[Victim[_Job]]] = defaultdict(list)
    for victim in victims:
        for name in victim.room:
            if (info := capacity.info(name)) and requirements.selects(info.labels):
                by_node[name].append(victim)

    def outlook(name: str) -> tuple[int, float, str]:
        smallest, work = min((each.gpus, each.lost_work) for each in by_node[name])
        lack = requirements.units - capacity.free_accelerators(name) if smallest else 0
        return max(smallest, lack), work, name

    def node_of(match: NodeMatch) -> _Node[_Job]:
        needs = requirements.needs(match.offer)
        return _Node(match, needs, by_node.get(match.node.info.name, []))

    in_order = sorted(by_node, key=outlook)
    clearable = (
        node
        for name in in_order
        for node in map(node_of, capacity.matches_on([name], requirements))
        if node.match.node.info.countable and node.can_gain()
    )
    with_room = map(node_of, dict.fromkeys(capacity.choose(requirements, count)))
    nodes = (*islice(clearable, 2 * count + _SPARE_NODES), *with_room)
    return {node.name: node for node in nodes if node.match.node.info.countable}
