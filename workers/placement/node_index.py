"""Best-fit node choice, over an index that spares it a look at most nodes.

Nodes with the same accelerator and taints share a group, which a requirements accepts or passes over
whole. Within a group they are bucketed by free accelerators, and sorted by free CPU.
"""

from bisect import bisect_left, insort
from collections.abc import Callable, Container, Iterable, Iterator
from itertools import groupby, islice
from operator import itemgetter
from typing import NamedTuple

from workers.accelerators.offers import AcceleratorOffer, preference, right_size
from workers.placement.constraints import Taint
from workers.placement.nodes import Node
from workers.placement.requests import CPU, MEMORY, PODS, Requests
from workers.placement.requirements import PodRequirements

# How many nodes with room are compared in each bucket.
_SAMPLE = 8
# An accelerator is stranded if less than this part of its share of CPU or memory is left for it.
# A stricter rule sends small jobs to the largest nodes, which the largest jobs then lack.
_USEFUL_SHARE = 0.25

_Entry = tuple[int, int, str, Node]
_Group = tuple[AcceleratorOffer | None, tuple[Taint, ...]]


class NodeMatch(NamedTuple):
    node: Node
    offer: AcceleratorOffer | None

    @property
    def model(self) -> str | None:
        return self.offer.model if self.offer else None


Usable = Callable[[Node, AcceleratorOffer | None], bool]
Models = Container[str | None] | None
"""The models to choose among. None is all of them."""


class _Bucket(NamedTuple):
    tier: tuple[bool, int]  # a later tier is used only when the earlier ones are full
    free: int
    offer: AcceleratorOffer | None  # what the requirements would take
    entries: list[_Entry]


class NodeIndex:
    """The nodes that are open to placement. Take a node off before changing what is free on it."""

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        self._index: dict[_Group, dict[int, list[_Entry]]] = {}
        for node in nodes:
            self.add(node)

    def add(self, node: Node) -> None:
        entry = _entry(node)
        for group, free in _places(node):
            insort(self._index.setdefault(group, {}).setdefault(free, []), entry)

    def remove(self, node: Node) -> None:
        position = _entry(node)[:3]
        for group, free in _places(node):
            buckets = self._index[group]
            del buckets[free][bisect_left(buckets[free], position)]
            if not buckets[free]:
                del buckets[free]
            if not buckets:
                del self._index[group]

    def best(self, requirements: PodRequirements, models: Models = None) -> NodeMatch | None:
        """The node that strands the fewest accelerators, and of those the fullest."""
        buckets = sorted(
            self._buckets(requirements, requirements.units, models), key=itemgetter(0, 1)
        )
        for _, tier in groupby(buckets, key=itemgetter(0)):
            scored: list[tuple[tuple[int, int, int, str, str], NodeMatch]] = []
            for free, level in groupby(tier, key=itemgetter(1)):
                for bucket in level:
                    needs = requirements.needs(bucket.offer)
                    for node in islice(_with_room(bucket, requirements, needs), _SAMPLE):
                        cpu, name = node.free.get(CPU, 0), node.info.name
                        resource = bucket.offer.resource if bucket.offer else ""
                        score = (_strands(node, needs), free, cpu, name, resource)
                        scored.append((score, NodeMatch(node, bucket.offer)))
                if any(score[0] == 0 for score, _ in scored):
                    break
            if scored:
                return min(scored, key=itemgetter(0))[1]
        return None

    def models(self, requirements: PodRequirements) -> list[str | None]:
        """Those that answer the requirements, whether or not any is free."""
        offers = {bucket.offer for bucket in self._buckets(requirements, 0, None)}
        return sorted({offer.model if offer else None for offer in offers}, key=str)

    def roomiest(
        self, requirements: PodRequirements, usable: Usable | None = None, models: Models = None
    ) -> Iterator[NodeMatch]:
        """From each bucket, the node with most CPU free that could run the requirements when empty."""
        for bucket in self._buckets(requirements, 0, models):
            for _, _, _, node in reversed(bucket.entries):
                if (
                    requirements.selects(node.info.labels)
                    and node.info.holds_when_empty(requirements, bucket.offer)
                    and (usable is None or usable(node, bucket.offer))
                ):
                    yield NodeMatch(node, bucket.offer)
                    break

    def _buckets(
        self, requirements: PodRequirements, least_free: int, models: Models
    ) -> Iterator[_Bucket]:
        accelerator = requirements.accelerator
        for (offer, taints), buckets in self._index.items():
            if max(buckets) < least_free:
                continue
            rank: int | None = None
            if accelerator is None:
                rank, offer = int(offer is not None), None
            elif offer and right_size(accelerator, offer):
                rank = preference(accelerator, offer)
            if rank is None or not (models is None or offer is None or offer.model in models):
                continue
            unwelcome = requirements.untolerated(taints, offer) if taints else ()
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
    return cpu, free.get(MEMORY, 0), node.info.name, node


def _places(node: Node) -> list[tuple[_Group, int]]:
    taints = node.info.taints
    return [
        ((offer, taints), max(0, node.free.get(offer.resource, 0))) for offer in node.info.offers
    ] or [((None, taints), 0)]


def _with_room(bucket: _Bucket, requirements: PodRequirements, needs: Requests) -> Iterator[Node]:
    """Tightest first, unless accelerators stay free on the node and will want CPU too."""
    entries = bucket.entries
    enough_cpu = range(bisect_left(entries, (dict(needs).get(CPU, 0),)), len(entries))
    for index in reversed(enough_cpu) if bucket.free > requirements.units else enough_cpu:
        node = entries[index][3]
        if node.has_room(needs) and requirements.selects(node.info.labels):
            yield node


def _strands(node: Node, needs: Requests) -> int:
    """How many more of the node's accelerators the pod would leave without CPU or memory."""
    return max(0, _stranded(node, dict(needs)) - _stranded(node, {}))


def _stranded(node: Node, taken: dict[str, int]) -> int:
    def left(resource: str) -> int:
        return max(0, node.free.get(resource, 0) - taken.get(resource, 0))

    size = node.info.size
    part_left = min((left(r) / size[r] for r in (CPU, MEMORY) if size.get(r)), default=1.0)
    return sum(
        max(0, left(offer.resource) - int(offer.installed * part_left / _USEFUL_SHARE))
        for offer in node.info.offers
    )
