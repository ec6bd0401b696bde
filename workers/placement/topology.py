"""The levels of a cluster's network, and the domain that each node is in at each of them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakValueDictionary

from broker.model.job import LEVEL_NAMES

NVLINK, RACK, BLOCK, ZONE = LEVEL_NAMES


class Level(NamedTuple):
    """One label that groups nodes. `width` tells which of two levels is the narrower."""

    label: str
    name: str
    width: int


def _fabric(prefix: str, *levels: str) -> tuple[Level, ...]:
    """From `KEY` or `KEY NAME` for each level, widest first."""
    parts = [each.partition(" ") for each in levels]
    return tuple(
        Level(prefix + key, name or key, len(parts) - index)
        for index, (key, _, name) in enumerate(parts)
    )


# A node's levels are those of the first of these that it has a label of.
_FABRICS = (
    _fabric("cloud.google.com/gce-topology-", "block", "subblock rack"),
    _fabric("topology.k8s.aws/network-node-", "layer-1", "layer-2 block", "layer-3 rack"),
    _fabric("backend.coreweave.cloud/", "fabric", "superpod block", "leafgroup rack"),
    _fabric("ib.coreweave.cloud/", "fabric", "superpod block", "leafgroup rack"),
    _fabric("node.coreweave.cloud/", "rack"),
    _fabric("topology.nebius.com/", "gpu-cluster-id fabric", "tier-2 block", "tier-1 rack"),
    _fabric(
        "oci.oraclecloud.com/rdma.",
        *("hpc_island_id island", "network_block_id block", "local_block_id rack"),
    ),
    _fabric("oci.oraclecloud.com/host.", "network_block_id block", "rack_id rack"),
    _fabric("fabric.topograph.run/", "tier-2 core", "tier-1 block", "tier-0 rack"),
    _fabric("network.topology.nvidia.com/", "core", "spine block", "leaf rack"),
)
_NVLINKS = tuple(
    Level(label, NVLINK, 0)
    for label in (
        "nvidia.com/gpu.clique",
        "topology.k8s.aws/ultraserver-id",
        "ds.coreweave.com/nvlink.domain",
        "topology.nebius.com/tier-0",
        "accelerator.topograph.run/domain",
        "network.topology.nvidia.com/accelerator",
    )
)
_ZONE = Level("topology.kubernetes.io/zone", ZONE, 100)
_KNOWN = {each.label: each for fabric in (*_FABRICS, _NVLINKS, [_ZONE]) for each in fabric}
# Kueue's lists end with this label, but one node is no part of the network.
_HOSTNAME = "kubernetes.io/hostname"


@dataclass(frozen=True, eq=False)
class Domain:
    """The nodes under one switch. Racks' names may repeat, so it includes its wider domains."""

    parent: "Domain | None"
    level: Level
    value: str

    @cached_property
    def path(self) -> tuple["Domain", ...]:
        """From the widest domain down to this one. The whole cluster is left out."""
        return (*self.parent.path, self) if self.parent else ()

    @cached_property
    def labels(self) -> dict[str, str]:
        return {each.level.label: each.value for each in self.path}

    @cached_property
    def names(self) -> dict[str, str]:
        """For people: each value on its path, by the name of its level."""
        return {each.level.name: each.value for each in self.path}

    def __str__(self) -> str:
        return " of ".join(f"{each.level.name} {each.value}" for each in self.path[:-3:-1])


CLUSTER = Domain(None, Level("", "cluster", 1000), "")


class Topology:
    """Reads nodes' domains from their labels. Equal domains are one object."""

    def __init__(self, declared: Sequence[str] = ()) -> None:
        self.declared = _declared_levels([each for each in declared if each != _HOSTNAME])
        self._domains = WeakValueDictionary[tuple[Domain, Level, str], Domain]()

    def narrowest(self, labels: Mapping[str, str]) -> Domain:
        fabric = self.declared or next(
            (each for each in _FABRICS if any(labels.get(level.label) for level in each)), ()
        )
        named = {level.name for level in fabric}
        nvlink = [each for each in _NVLINKS if labels.get(each.label) and NVLINK not in named]
        domain = CLUSTER
        for level in (*(() if ZONE in named else [_ZONE]), *fabric, *nvlink[:1]):
            if value := labels.get(level.label):
                domain = self._domain(domain, level, value)
        return domain

    def at(self, level: str, narrowest: Domain, labels: Mapping[str, str]) -> Domain | None:
        """A node's domain at the level with this name or label key, if it has one."""
        for each in narrowest.path:
            if level == each.level.label or (level in LEVEL_NAMES and level == each.level.name):
                # An NVLink domain has a name of its own, and may span several switches.
                spans = each.level.name == NVLINK
                return self._domain(CLUSTER, each.level, each.value) if spans else each
        value = labels.get(level)
        return self._domain(CLUSTER, Level(level, level, 0), value) if value else None

    def of_labels(self, level: str, labels: Mapping[str, str]) -> Domain | None:
        return self.at(level, self.narrowest(labels), labels)

    def assumed_labels(self, level: str) -> tuple[str, ...]:
        """The keys of a level and of the wider ones, for when no node shows them."""
        for index, each in enumerate(self.declared):
            if level in (each.name, each.label):
                return tuple(wider.label for wider in self.declared[: index + 1])
        usual = {ZONE: (_ZONE.label,), NVLINK: (_NVLINKS[0].label,), RACK: (), BLOCK: ()}
        return usual.get(level, (level,))

    def _domain(self, parent: Domain, level: Level, value: str) -> Domain:
        key = (parent, level, value)
        return self._domains.get(key) or self._domains.setdefault(key, Domain(*key))


def _declared_levels(labels: Sequence[str]) -> tuple[Level, ...]:
    """A key that does not say what it is counts as the rack if it is last, and next the block."""
    names = [_name_in(label) for label in labels]
    switches = [index for index, name in enumerate(names) if name not in (NVLINK, ZONE)]
    for index, name in zip(reversed(switches), (RACK, BLOCK), strict=False):
        if not names[index] and name not in names:
            names[index] = name
    return tuple(
        Level(label, name or label, len(labels) - index)
        for index, (label, name) in enumerate(zip(labels, names, strict=True))
    )


def _name_in(label: str) -> str:
    if label in _KNOWN:
        return _KNOWN[label].name
    words = re.split(r"[-_.]", label.rpartition("/")[2].lower())
    return next((name for name in LEVEL_NAMES if name in words), "")


def spanned_by(domains: Sequence[Domain]) -> dict[str, list[str]]:
    """For each level, the names of the domains that these are in."""
    spanned: dict[str, list[str]] = {}
    for each in dict.fromkeys(wider for domain in dict.fromkeys(domains) for wider in domain.path):
        spanned.setdefault(each.level.name, []).append(each.value)
    return spanned
