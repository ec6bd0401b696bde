"""A cluster's machines in groups that a demand cannot tell apart, so that one answers for all."""

from collections.abc import Hashable, Iterable, Mapping

from broker.types import Json
from workers.placement.nodes import Machine, Node
from workers.placement.requirements import Demand

_MOST_GROUPINGS = 64


class Census:
    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self._nodes = nodes
        self._groupings: dict[tuple[str, ...], list[list[Machine]]] = {}
        self._absent: dict[int, tuple[Json, Machine]] = {}

    def forget(self) -> None:
        """To be called when a machine comes, goes or changes."""
        self._groupings.clear()

    def groups(self, demand: Demand) -> list[list[Machine]]:
        # Only the labels that the demand reads count: each node has some that are its own.
        keys = tuple(sorted({r.key for rule in demand.rules for term in rule.terms for r in term}))
        if keys not in self._groupings:
            if len(self._groupings) >= _MOST_GROUPINGS:
                self.forget()
            groups: dict[Hashable, list[Machine]] = {}
            for name in sorted(self._nodes):
                machine = self._nodes[name].machine
                labels = tuple(map(machine.labels.get, keys))
                likeness = (machine.offers, machine.taints, frozenset(machine.size.items()), labels)
                groups.setdefault(likeness, []).append(machine)
            self._groupings[keys] = list(groups.values())
        return self._groupings[keys]

    def read(self, manifests: Iterable[Json]) -> list[Machine]:
        """Machines from manifests, which are much the same from one call to the next."""
        last, self._absent = self._absent, {}
        machines = []
        for manifest in manifests:
            known = last.get(id(manifest))
            machine = known[1] if known else Machine.of(manifest)
            # Holding the manifest keeps its id from being used again.
            self._absent[id(manifest)] = (manifest, machine)
            machines.append(machine)
        return machines
