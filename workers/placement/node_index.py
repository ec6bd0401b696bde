"""Best-fit node choice, over an index that spares it a look at most nodes.

Nodes with the same accelerator and taints share a shelf, which a demand accepts or passes over
whole. Within a shelf they are bucketed by free accelerators, and sorted by free CPU.
"""

from bisect import bisect_left, insort
from collections.abc import Callable, Container, Iterable, Iterator
from itertools import groupby, islice
from operator import itemgetter
from typing import NamedTuple

from workers.accelerators.offers import Offer, preference, right_size
from workers.placement.constraints import Taint
from workers.placement.nodes import Node
from workers.placement.requests import CPU, MEMORY, PODS, Requests
from workers.placement.requirements import Demand

# How many nodes with room are compared in each bucket.
_SAMPLE = 8
# An accelerator is stranded if less than this part of its share of CPU or memory is left for it.
# A stricter rule sends small jobs to the largest nodes, which the largest jobs then lack.
_USEFUL_SHARE = 0.25

_Entry = tuple[int, int, str, Node]
_Shelf = tuple[Offer | None, tuple[Taint, ...]]


class Choice(NamedTuple):
    node: Node
    offer: Offer | None

    @property
    def model(self) -> str | None:
        return self.offer.model if self.offer else None


Usable = Callable[[Node, Offer | None], bool]
Models = Container[str | None] | None
"""The models to choose among. None is all of them."""


class _Bucket(NamedTuple):
    tier: tuple[bool, int]  # a later tier is used only when the earlier ones are full
    free: int
    offer: Offer | None  # what the demand would take
    entries: list[_Entry]


class Shelves:
    """The nodes that are open to placement. Take a node off before changing what is free on it."""

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        self._shelves: dict[_Shelf, dict[int, list[_Entry]]] = {}
        for node in nodes:
            self.add(node)

    def add(self, node: Node) -> None:
        entry = _entry(node)
        for shelf, free in _places(node):
            insort(self._shelves.setdefault(shelf, {}).setdefault(free, []), entry)

    def remove(self, node: Node) -> None:
        position = _entry(node)[:3]
        for shelf, free in _places(node):
            buckets = self._shelves[shelf]
            del buckets[free][bisect_left(buckets[free], position)]
            if not buckets[free]:
                del buckets[free]
            if not buckets:
                del self._shelves[shelf]

    def best(self, demand: Demand, models: Models = None) -> Choice | None:
        """The node that strands the fewest accelerators, and of those the fullest."""
        buckets = sorted(self._buckets(demand, demand.units, models), key=itemgetter(0, 1))
        for _, tier in groupby(buckets, key=itemgetter(0)):
            scored: list[tuple[tuple[int, int, int, str, str], Choice]] = []
            for free, level in groupby(tier, key=itemgetter(1)):
                for bucket in level:
                    needs = demand.needs(bucket.offer)
                    for node in islice(_with_room(bucket, demand, needs), _SAMPLE):
                        cpu, name = node.free.get(CPU, 0), node.machine.name
                        resource = bucket.offer.resource if bucket.offer else ""
                        score = (_strands(node, needs), free, cpu, name, resource)
                        scored.append((score, Choice(node, bucket.offer)))
                if any(score[0] == 0 for score, _ in scored):
                    break
            if scored:
                return min(scored, key=itemgetter(0))[1]
        return None

    def models(self, demand: Demand) -> list[str | None]:
        """Those that answer the demand, whether or not any is free."""
        offers = {bucket.offer for bucket in self._buckets(demand, 0, None)}
        return sorted({offer.model if offer else None for offer in offers}, key=str)

    def roomiest(
        self, demand: Demand, usable: Usable | None = None, models: Models = None
    ) -> Iterator[Choice]:
        """From each bucket, the node with most CPU free that could run the demand when empty."""
        for bucket in self._buckets(demand, 0, models):
            for _, _, _, node in reversed(bucket.entries):
                if (
                    demand.selects(node.machine.labels)
                    and node.machine.holds_when_empty(demand, bucket.offer)
                    and (usable is None or usable(node, bucket.offer))
                ):
                    yield Choice(node, bucket.offer)
                    break

    def _buckets(self, demand: Demand, least_free: int, models: Models) -> Iterator[_Bucket]:
        wish = demand.wish
        for (offer, taints), buckets in self._shelves.items():
            if max(buckets) < least_free:
                continue
            rank: int | None = None
            if wish is None:
                rank, offer = int(offer is not None), None
            elif offer and right_size(wish, offer):
                rank = preference(wish, offer)
            if rank is None or not (models is None or offer is None or offer.model in models):
                continue
            unwelcome = demand.untolerated(taints, offer) if taints else ()
            if any(taint.blocks for taint in unwelcome):
                continue
            # A job may tolerate a cordon or a dead node, but is better off elsewhere.
            last_resort = bool(unwelcome) or any(taint.passing for taint in taints)
            for free, entries in buckets.items():
                if free >= least_free:
                    yield _Bucket((last_resort, rank), free, offer, entries)


def _entry(node: Node) -> _Entry:
    free = node.free
    cpu = max(0, free.get(CPU, 0)) if free.get(PODS, 0) > 0 else -1
    return cpu, free.get(MEMORY, 0), node.machine.name, node


def _places(node: Node) -> list[tuple[_Shelf, int]]:
    taints = node.machine.taints
    return [
        ((offer, taints), max(0, node.free.get(offer.resource, 0))) for offer in node.machine.offers
    ] or [((None, taints), 0)]


def _with_room(bucket: _Bucket, demand: Demand, needs: Requests) -> Iterator[Node]:
    """Tightest first, unless accelerators stay free on the node and will want CPU too."""
    entries = bucket.entries
    enough_cpu = range(bisect_left(entries, (dict(needs).get(CPU, 0),)), len(entries))
    for index in reversed(enough_cpu) if bucket.free > demand.units else enough_cpu:
        node = entries[index][3]
        if node.has_room(needs) and demand.selects(node.machine.labels):
            yield node


def _strands(node: Node, needs: Requests) -> int:
    """How many more of the node's accelerators the pod would leave without CPU or memory."""
    return max(0, _stranded(node, dict(needs)) - _stranded(node, {}))


def _stranded(node: Node, taken: dict[str, int]) -> int:
    def left(resource: str) -> int:
        return max(0, node.free.get(resource, 0) - taken.get(resource, 0))

    size = node.machine.size
    part_left = min((left(r) / size[r] for r in (CPU, MEMORY) if size.get(r)), default=1.0)
    return sum(
        max(0, left(offer.resource) - int(offer.installed * part_left / _USEFUL_SHARE))
        for offer in node.machine.offers
    )
