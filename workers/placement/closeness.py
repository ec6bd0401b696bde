"""Choosing a gang's nodes so that its ranks are close together in the network.

The gang takes the narrowest domain that holds it, and the tightest of those. Inside, it takes the
roomiest parts whole, and puts the remainder by the same rule. NCCL joins nodes in the order of
their ranks, so each part gets consecutive ranks.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from workers.placement.topology import CLUSTER, Domain

Share = tuple[Domain, int]
"""So many pods, on the nodes whose narrowest domain that is."""


@dataclass(eq=False)
class _Tree:
    """A domain's room. With no `parts`, it is that of the nodes directly in the domain."""

    domain: Domain
    parent: "_Tree | None" = None
    pods: int = 0
    parts: list["_Tree"] = field(default_factory=list)

    @property
    def tightness(self) -> tuple[int, ...]:
        """Between equals, a gang spares the one whose surroundings have more room."""
        return (self.pods, *(self.parent.tightness if self.parent else ()))

    def holding(self, count: int) -> Iterator["_Tree"]:
        if self.pods >= count:
            yield self
            for each in self.parts:
                yield from each.holding(count)


def closest(pools: Iterable[Mapping[Domain, int]], count: int) -> tuple[int, list[Share]]:
    """The index of the best pool and its shares, in the order of the ranks.

    A pool gives the pods that fit in each narrowest domain. At least one pool must hold `count`.
    """
    best = [_narrowest([_tree_of(pool)], count) for pool in pools]
    chosen = min(filter(None, best), key=_preference)
    return best.index(chosen), list(_fill(chosen, count))


def _tree_of(pool: Mapping[Domain, int]) -> _Tree:
    trees = {CLUSTER: _Tree(CLUSTER)}
    for narrowest, pods in pool.items():
        tree = trees[CLUSTER]
        tree.pods += pods
        for domain in narrowest.path:
            if domain not in trees:
                trees[domain] = _Tree(domain, tree)
                tree.parts.append(trees[domain])
            tree = trees[domain]
            tree.pods += pods
        tree.parts.append(_Tree(narrowest, tree, pods))
    return trees[CLUSTER]


def _preference(tree: _Tree) -> tuple[object, ...]:
    return tree.domain.level.width, tree.pods, not tree.parts, tree.tightness, _name(tree)


def _name(tree: _Tree) -> tuple[str, ...]:
    return tuple(tree.domain.labels.values())


def _narrowest(trees: Iterable[_Tree], count: int) -> _Tree | None:
    holding = (each for tree in trees for each in tree.holding(count))
    return min(holding, key=_preference, default=None)


def _fill(tree: _Tree, count: int) -> Iterator[Share]:
    if not tree.parts:
        yield tree.domain, count
        return
    parts = sorted(tree.parts, key=lambda each: (-each.pods, len(each.parts), _name(each)))
    for index, part in enumerate(parts):
        if part.pods >= count and (last := _narrowest(parts[index:], count)):
            yield from _fill(last, count)
            return
        yield from _fill(part, part.pods)
        count -= part.pods
