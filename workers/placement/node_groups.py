"""Grouping the nodes that a pod cannot tell apart, so that one node answers for all."""

from collections.abc import Callable, Hashable, Iterable, Mapping

from broker.types import Json
from workers.placement.nodes import Node, NodeInfo
from workers.placement.requirements import PodRequirements
from workers.placement.topology import Topology

_MAX_GROUPINGS = 64


class NodeGroups:
    """Caches the groups for each set of labels that pods select on."""

    def __init__(self, nodes: Mapping[str, Node], topology: Topology) -> None:
        self._topology = topology
        self._nodes = nodes
        self._groupings: dict[Hashable, list[list[NodeInfo]]] = {}
        self._absent: dict[int, tuple[Json, NodeInfo]] = {}

    def forget(self) -> None:
        """To be called when a node comes, goes or changes."""
        self._groupings.clear()

    def groups(self, requirements: PodRequirements) -> list[list[NodeInfo]]:
        # Only the labels that the pod selects on count: each node has some that are its own.
        keys = tuple(
            sorted({r.key for rule in requirements.rules for term in rule.terms for r in term})
        )
        level = requirements.within

        def likeness(node: Node) -> Hashable:
            domain = level and self._topology.at(level, node.domain, node.info.labels)
            return tuple(map(node.info.labels.get, keys)), domain

        return self.grouped((keys, level), likeness)

    def grouped(self, name: Hashable, likeness: Callable[[Node], Hashable]) -> list[list[NodeInfo]]:
        """By hardware and taints, and by `likeness`, which `name` stands for in the cache."""
        if name not in self._groupings:
            if len(self._groupings) >= _MAX_GROUPINGS:
                self.forget()
            groups: dict[Hashable, list[NodeInfo]] = {}
            for _, node in sorted(self._nodes.items()):
                info = node.info
                key = (info.offers, info.taints, frozenset(info.size.items()), likeness(node))
                groups.setdefault(key, []).append(info)
            self._groupings[name] = list(groups.values())
        return self._groupings[name]

    def read(self, manifests: Iterable[Json]) -> list[NodeInfo]:
        """Nodes from manifests, which are much the same from one call to the next."""
        last, self._absent = self._absent, {}
        infos = []
        for manifest in manifests:
            known = last.get(id(manifest))
            info = known[1] if known else NodeInfo.of(manifest)
            # Holding the manifest keeps its id from being used again.
            self._absent[id(manifest)] = (manifest, info)
            infos.append(info)
        return infos
