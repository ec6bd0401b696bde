"""An index of nodes by what is free on them, which spares best-fit placement a look at most nodes.

Nodes with the same accelerator and taints form a group, which a pod accepts or passes over whole.
Within a group they are bucketed by free accelerators, and sorted by free CPU.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice
from operator import attrgetter, itemgetter
from typing import NamedTuple

from workers.accelerators.offers import AcceleratorOffer, preference, right_size
from workers.placement.closeness import closest
from workers.placement.constraints import Taint
from workers.placement.gang import Room, choose_gang
from workers.placement.nodes import Node, copies
from workers.placement.requests import CPU, MEMORY, PODS, Requests
from workers.placement.requirements import PodRequirements
from workers.placement.topology import Domain

# How many nodes with room are compared in each bucket.
_SAMPLE = 8
# An accelerator is stranded if less than this part of its share of CPU or memory is left for it.
# A stricter rule sends small jobs to the largest nodes, which the largest jobs then lack.
_USEFUL_SHARE = 0.25

_Entry = tuple[int, int, str, Node]
_Group = tuple[AcceleratorOffer | None, tuple[Taint, ...]]


class NodeMatch(NamedTuple):
    """A node, and the accelerator on it that a pod would take."""

    node: Node
    offer: AcceleratorOffer | None

    @property
    def model(self) -> str | None:
        return self.offer.model if self.offer else None


class _Bucket(NamedTuple):
    tier: tuple[bool, int]  # a later tier is used only when the earlier ones are full
    free: int
    offer: AcceleratorOffer | None  # what the pod would take
    entries: list[_Entry]


class _Pool:
    """The room of one model that one gang may draw on, by narrowest domain."""

    def __init__(self) -> None:
        self.total = 0
        self.pods: defaultdict[Domain, int] = defaultdict(int)
        self._nodes: defaultdict[Domain, list[tuple[_Bucket, _Entry]]] = defaultdict(list)

    def add(self, bucket: _Bucket, entry: _Entry, pods: int) -> None:
        self.total += pods
        self.pods[entry[3].domain] += pods
        self._nodes[entry[3].domain].append((bucket, entry))

    def take(
        self, requirements: PodRequirements, domain: Domain, pods: int
    ) -> list[Room[NodeMatch]]:
        rooms: list[Room[NodeMatch]] = []
        for bucket, found in groupby(self._nodes[domain], key=itemgetter(0)):
            part = bucket._replace(entries=[entry for _, entry in found])
            rooms += islice(_rooms(part, requirements), pods + _SAMPLE)
        return sorted(choose_gang(rooms, pods), key=lambda room: room.where.node.info.name)


class NodeIndex:
    """The nodes that are open to placement. Take a node off before changing what is free on it."""

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        self._index: dict[_Group, dict[int, list[_Entry]]] = {}
        for node in nodes:
            self.add(node)

    def add(self, node: Node) -> None:
        entry = _entry(node)
        for group, free in _index_keys(node):
            insort(self._index.setdefault(group, {}).setdefault(free, []), entry)

    def remove(self, node: Node) -> None:
        position = _entry(node)[:3]
        for group, free in _index_keys(node):
            buckets = self._index[group]
            del buckets[free][bisect_left(buckets[free], position)]
            if not buckets[free]:
                del buckets[free]
            if not buckets:
                del self._index[group]

    def best(self, requirements: PodRequirements) -> NodeMatch | None:
        """The node that strands the fewest accelerators, and of those the fullest."""
        buckets = sorted(self._buckets(requirements, requirements.units), key=itemgetter(0, 1))
        for _, tier in groupby(buckets, key=itemgetter(0)):
            rooms: list[Room[NodeMatch]] = []
            for _, level in groupby(tier, key=itemgetter(1)):
                for bucket in level:
                    rooms += islice(_rooms(bucket, requirements), _SAMPLE)
                if any(room.cost[1] == 0 for room in rooms):
                    break
            if rooms:
                return min(rooms, key=attrgetter("cost")).where
        return None

    def rooms(self, requirements: PodRequirements, count: int) -> Iterator[Room[NodeMatch]]:
        """Nodes that have room now: from each bucket, enough for a gang of `count`."""
        for bucket in self._buckets(requirements, requirements.units):
            yield from islice(_rooms(bucket, requirements), count + _SAMPLE)

    def close_rooms(
        self, requirements: PodRequirements, count: int, domain_of: Callable[[Node], Domain | None]
    ) -> list[Room[NodeMatch]]:
        """Like `choose_gang` of `rooms`, but close together. `domain_of` is the required level."""
        pools: defaultdict[tuple[str | None, Domain], _Pool] = defaultdict(_Pool)
        buckets = sorted(self._buckets(requirements, requirements.units), key=itemgetter(0))
        for _, tier in groupby(buckets, key=itemgetter(0)):
            for bucket in tier:
                needs, model = requirements.needs(bucket.offer), bucket.offer and bucket.offer.model
                for entry in bucket.entries:
                    node = entry[3]
                    if (
                        node.has_room(needs)
                        and requirements.selects(node.info.labels)
                        and (domain := domain_of(node))
                    ):
                        pools[model, domain].add(bucket, entry, copies(needs, node.free))
            if any(pool.total >= count for pool in pools.values()):
                break
        count = min(count, max((pool.total for pool in pools.values()), default=0))
        if not (able := [pool for pool in pools.values() if pool.total >= count]):
            return []
        index, shares = closest((pool.pods for pool in able), count)
        return [room for share in shares for room in able[index].take(requirements, *share)]

    def models(self, requirements: PodRequirements) -> list[str | None]:
        """The models that would do for the pod, whether or not any is free."""
        offers = {bucket.offer for bucket in self._buckets(requirements, 0)}
        return sorted({offer.model if offer else None for offer in offers}, key=str)

    def roomiest(self, requirements: PodRequirements, each: int = 1) -> Iterator[NodeMatch]:
        """From each bucket, the nodes with most CPU free that could run the pod if empty."""
        for bucket in self._buckets(requirements, 0):
            able = (
                NodeMatch(node, bucket.offer)
                for *_, node in reversed(bucket.entries)
                if requirements.selects(node.info.labels)
                and node.info.holds_when_empty(requirements, bucket.offer)
            )
            yield from islice(able, each)

    def _buckets(self, requirements: PodRequirements, least_free: int) -> Iterator[_Bucket]:
        accelerator = requirements.accelerator
        for (offer, taints), buckets in self._index.items():
            if max(buckets) < least_free:
                continue
            order: int | None = None
            if accelerator is None:
                order, offer = int(offer is not None), None
            elif offer and right_size(accelerator, offer):
                order = preference(accelerator, offer)
            if order is None:
                continue
            unwelcome = requirements.untolerated(taints, offer) if taints else ()
            if any(taint.blocks for taint in unwelcome):
                continue
            # A job may tolerate a cordon or a dead node, but is better off elsewhere.
            last_resort = bool(unwelcome) or any(taint.temporary for taint in taints)
            for free, entries in buckets.items():
                if free >= least_free:
                    yield _Bucket((last_resort, order), free, offer, entries)


def _entry(node: Node) -> _Entry:
    free = node.free
    cpu = max(0, free.get(CPU, 0)) if free.get(PODS, 0) > 0 else -1
    return cpu, free.get(MEMORY, 0), node.info.name, node


def _index_keys(node: Node) -> list[tuple[_Group, int]]:
    taints = node.info.taints
    return [
        ((offer, taints), max(0, node.free.get(offer.resource, 0))) for offer in node.info.offers
    ] or [((None, taints), 0)]


def _rooms(bucket: _Bucket, requirements: PodRequirements) -> Iterator[Room[NodeMatch]]:
    """Tightest first, unless accelerators stay free on the node and will want CPU too."""
    entries, needs = bucket.entries, requirements.needs(bucket.offer)
    resource = bucket.offer.resource if bucket.offer else ""
    enough_cpu = range(bisect_left(entries, (dict(needs).get(CPU, 0),)), len(entries))
    for index in reversed(enough_cpu) if bucket.free > requirements.units else enough_cpu:
        cpu, _, name, node = entries[index]
        if node.has_room(needs) and requirements.selects(node.info.labels):
            match = NodeMatch(node, bucket.offer)
            cost = (bucket.tier, _strands(node, needs), bucket.free, cpu, name, resource)
            yield Room(match, match.model, copies(needs, node.free), cost)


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
