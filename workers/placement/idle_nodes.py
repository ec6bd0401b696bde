"""The nodes whose accelerators are all free, by domain, so that whole domains can be kept whole."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from workers.accelerators.offers import AcceleratorOffer
from workers.placement.nodes import Node
from workers.placement.topology import Domain

_Kind = tuple[AcceleratorOffer, ...]


class IdleNodes:
    """Follows the open nodes that have accelerators and a place in the network."""

    def __init__(self) -> None:
        self._idle: defaultdict[_Kind, dict[Domain, dict[Node, None]]] = defaultdict(dict)
        self._idle_in = Counter[Domain]()
        self._busy_in = Counter[Domain]()
        self._is_idle: dict[Node, bool] = {}

    def update(self, node: Node) -> None:
        """For a new node, and whenever what is free on a node has changed."""
        if not (node.domain.path and node.info.offers):
            return
        idle = all(node.free.get(each.resource, 0) >= each.installed for each in node.info.offers)
        if self._is_idle.get(node) != idle:
            self.remove(node)
            self._is_idle[node] = idle
            (self._idle_in if idle else self._busy_in).update(node.domain.path)
            if idle:
                self._idle[node.info.offers].setdefault(node.domain, {})[node] = None

    def remove(self, node: Node) -> None:
        if (idle := self._is_idle.pop(node, None)) is None:
            return
        counts = self._idle_in if idle else self._busy_in
        for domain in node.domain.path:
            counts[domain] -= 1
            if not counts[domain]:
                del counts[domain]
        if idle:
            by_domain = self._idle[node.info.offers]
            del by_domain[node.domain][node]
            if not by_domain[node.domain]:
                del by_domain[node.domain]

    def in_place_of(self, node: Node) -> Iterator[Node]:
        """Idle nodes of the same kind as an idle one, which would break a domain less."""
        if not self._is_idle.get(node):
            return
        by_domain, own = self._idle[node.info.offers], self._wholeness(node.domain)
        ranked = ((self._wholeness(each), index, each) for index, each in enumerate(by_domain))
        for *_, domain in sorted(each for each in ranked if each[0] < own):
            yield from by_domain[domain]

    def _wholeness(self, domain: Domain) -> list[tuple[bool, int]]:
        return [(each not in self._busy_in, self._idle_in[each]) for each in domain.path[::-1]]
