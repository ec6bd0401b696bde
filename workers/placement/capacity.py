"""A cluster's free capacity, kept current from its watches."""

import sys
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from broker.types import Json
from workers.accelerators.offers import Device
from workers.placement.constraints import pinned_node
from workers.placement.devices import CLAIMED_DEVICES, DeviceTracker
from workers.placement.gang import by_rank, choose_gang
from workers.placement.idle_nodes import IdleNodes
from workers.placement.node_groups import NodeGroups
from workers.placement.node_index import NodeIndex, NodeMatch
from workers.placement.nodes import Node, NodeInfo, tally
from workers.placement.requests import CPU, Requests, requests_of
from workers.placement.requirements import PodRequirements
from workers.placement.topology import CLUSTER, Domain, Topology

_MAX_MISSES = 20_000
# With more nodes than this to look at again, the index is quicker.
_MAX_RECHECKS = 32


@dataclass(frozen=True, slots=True)
class Slot:
    """Room for one pod."""

    node: str
    device: Device | None
    domain: Domain = field(default=CLUSTER, compare=False)

    @classmethod
    def of(cls, match: NodeMatch, requirements: PodRequirements) -> "Slot":
        node, offer = match
        return cls(node.info.name, offer.device(requirements.units) if offer else None, node.domain)


class _Charge(NamedTuple):
    node: str
    requests: Requests


class Capacity:
    """What is free on each node. Nodes, pods, slices and claims may arrive in any order.

    An update returns True if room may have grown. Room that a pod did not find can appear only on
    a node that gains some. So gains are numbered, each miss remembers the latest number, and the
    next try looks at later gains alone.
    """

    def __init__(self, topology: Topology | None = None) -> None:
        self.topology = topology or Topology()
        self._nodes: dict[str, Node] = {}
        self._without_devices: dict[str, NodeInfo] = {}
        self._devices = DeviceTracker()
        self._claimed: dict[str, _Charge] = {}  # by node
        self._pods: dict[str, _Charge] = {}
        self._holds: dict[str, _Charge] = {}
        self._used: dict[str, dict[str, int]] = {}  # by node, present or not
        self._avoided: set[str] = set()
        self._index = NodeIndex()
        self._idle = IdleNodes()
        self._nodes_in_domains = 0
        self._gain = 0
        self._gains: dict[Node, int] = {}  # open nodes by their latest gain, oldest first
        self._misses: dict[tuple[PodRequirements, int], int] = {}
        self.node_groups = NodeGroups(self._nodes, self.topology)

    def put_node(self, obj: Json) -> bool:
        info = NodeInfo.of(obj)
        if self._without_devices.get(info.name) == info:
            return False
        self._without_devices[info.name] = info
        return self._update_node(info.name)

    def remove_node(self, name: str) -> None:
        self._without_devices.pop(name, None)
        self._drop_node(name)

    def put_slice(self, name: str, resource_slice: Json | None) -> list[str]:
        """None removes it. Returns the nodes that have changed."""
        nodes = self._devices.put_slice(name, resource_slice)
        self._count_claims(nodes)
        return [node for node in nodes if node in self._nodes and self._update_node(node)]

    def put_claim(self, key: str, claim: Json | None) -> bool:
        """None removes it."""
        return self._count_claims(self._devices.put_claim(key, claim))

    @property
    def has_slices(self) -> bool:
        return bool(self._devices)

    def avoid(self, node: str) -> None:
        """Takes a node out of placement until `allow`."""
        if found := self._open_node(node):
            self._close(found)
        self._avoided.add(node)

    def allow(self, node: str) -> None:
        if node in self._avoided:
            self._avoided.remove(node)
            if found := self._nodes.get(node):
                self._open(found)

    def put_pod(self, obj: Json) -> bool:
        metadata = obj["metadata"]
        key = f"{metadata.get('namespace') or 'default'}/{metadata['name']}"
        # A key has a hold or a pod, never both.
        old = self._holds.pop(key, None) or self._pods.pop(key, None)
        if new := _charge_of(obj):
            self._pods[key] = new
        claimed = (metadata.get("annotations") or {}).get(CLAIMED_DEVICES)
        nodes = self._devices.put_pod(key, new.node if new else None, claimed)
        return self._count_claims(nodes) | self._replace(old, new)

    def remove_pod(self, key: str) -> bool:
        nodes = self._devices.put_pod(key, None, None)
        return self._count_claims(nodes) | self._replace(self._pods.pop(key, None), None)

    def hold(self, key: str, slot: Slot, requirements: PodRequirements) -> None:
        """Counts a pod that is claimed, unless the watch has shown it already."""
        self.hold_requests(key, slot.node, requirements.needs(slot.device))

    def hold_requests(self, key: str, node: str, requests: Requests) -> None:
        if key not in self._pods:
            old = self._holds.get(key)
            new = self._holds[key] = _Charge(node, requests)
            self._replace(old, new)

    def rename_hold(self, key: str, new_key: str) -> None:
        if new_key in self._pods:
            self.release(key)
        else:
            self._holds[new_key] = self._holds.pop(key)

    def release(self, key: str) -> bool:
        return self._replace(self._holds.pop(key, None), None)

    def requests_of(self, key: str) -> tuple[str, Requests] | None:
        """The node of a pod or a hold, and what it takes there. DRA's GPUs may be left out."""
        return self._pods.get(key) or self._holds.get(key)

    def free_accelerators(self, name: str) -> int:
        node = self._nodes.get(name)
        return sum(node.free.get(offer.resource, 0) for offer in node.info.offers) if node else 0

    def free_on(self, name: str, resource: str) -> int:
        return self._nodes[name].free.get(resource, 0)

    def domain_of(self, info: NodeInfo, requirements: PodRequirements) -> Domain | None:
        """At the level that the job requires, or else the cluster. The node need not be present."""
        if requirements.within is None:
            return CLUSTER
        return self.topology.of_labels(requirements.within, info.labels)

    def counts_pod(self, key: str) -> bool:
        return key in self._pods

    def has_node(self, name: str) -> bool:
        return name in self._nodes

    def node_ready(self, name: str) -> bool:
        return name in self._nodes and self._nodes[name].info.ready

    @property
    def avoided(self) -> Set[str]:
        return frozenset(self._avoided)

    def state_of(self, info: NodeInfo) -> str:
        """Why the node takes no pods for now, or nothing."""
        return info.state or ("avoided" if info.name in self._avoided else "")

    def info(self, name: str) -> NodeInfo | None:
        return self._nodes[name].info if name in self._nodes else None

    def is_countable(self, slots: Iterable[Slot]) -> bool:
        """Whether what is free on these slots' nodes is known for certain."""
        return all(not slot.device or self._nodes[slot.node].info.countable for slot in slots)

    def nodes(self) -> list[Node]:
        return [self._nodes[name] for name in sorted(self._nodes)]

    def models(self, requirements: PodRequirements) -> list[str | None]:
        return self._index.models(requirements)

    def roomiest(self, requirements: PodRequirements, each: int = 1) -> Iterator[NodeMatch]:
        """A few open nodes that could run the pod, among them those nearest to having room."""
        return self._index.roomiest(requirements, each)

    def matches_on(
        self, names: Iterable[str], requirements: PodRequirements
    ) -> Iterator[NodeMatch]:
        """Those of these nodes that are open and could run the pod."""
        for name in sorted(names):
            if node := self._open_node(name):
                yield from NodeIndex([node]).roomiest(requirements)

    def place(self, requirements: PodRequirements, count: int = 1) -> list[Slot] | None:
        """Best-fit slots for `count` identical pods, or None unless all of them fit."""
        key = (requirements, count)
        missed = self._misses.get(key)
        if missed == self._gain:
            return None
        hopeful = None if missed is None else self._gained_since(missed, requirements)
        if hopeful == []:
            self._misses[key] = self._gain
            return None

        if count == 1:
            match = (NodeIndex(hopeful) if hopeful else self._index).best(requirements)
            matches = [self._sparing_whole_domains(match, requirements)] if match else []
        else:
            matches = self.choose(requirements, count)
        if len(matches) < count:
            if len(self._misses) >= _MAX_MISSES:
                self._misses.clear()
            self._misses[key] = self._gain
            return None
        return [Slot.of(match, requirements) for match in matches]

    def choose(self, requirements: PodRequirements, most: int) -> list[NodeMatch]:
        """Nodes for as many pods as fit, up to `most`, all with one model. Changes nothing."""
        if not ((level := requirements.within) or self._nodes_in_domains):
            return by_rank(choose_gang(self._index.rooms(requirements, most), most))

        def domain_of(node: Node) -> Domain | None:
            return self.topology.at(level, node.domain, node.info.labels) if level else CLUSTER

        return by_rank(self._index.close_rooms(requirements, most, domain_of))

    def _sparing_whole_domains(self, best: NodeMatch, requirements: PodRequirements) -> NodeMatch:
        """If the pod must break into an idle node, a like one in the most broken domain."""
        needs, info = requirements.needs(best.offer), best.node.info
        for node in self._idle.in_place_of(best.node) if best.offer else ():
            alike = (node.info.taints, node.info.size.get(CPU)) == (info.taints, info.size.get(CPU))
            if alike and node.has_room(needs) and requirements.selects(node.info.labels):
                return best._replace(node=node)
        return best

    def _gained_since(self, gain: int, requirements: PodRequirements) -> list[Node] | None:
        """The nodes with later gains that may fit the pod, or None if they are too many."""
        hopeful = []
        for looked, (node, latest) in enumerate(reversed(self._gains.items())):
            if latest <= gain:
                break
            if looked == _MAX_RECHECKS:
                return None
            if node.may_fit(requirements):
                hopeful.append(node)
        return hopeful

    def _update_node(self, name: str) -> bool:
        info = self._without_devices[name].with_devices(self._devices.on_node(name))
        if self.info(name) == info:
            return False
        domain = self.topology.narrowest(info.labels)
        self._drop_node(name)
        node = self._nodes[name] = Node(info, self._used.get(name, {}), domain)
        self.node_groups.forget()
        if name not in self._avoided:
            self._open(node)
        return True

    def _drop_node(self, name: str) -> None:
        if node := self._open_node(name):
            self._close(node)
        if self._nodes.pop(name, None):
            self.node_groups.forget()

    def _count_claims(self, nodes: Iterable[str]) -> bool:
        gained = False
        for node in nodes:
            old = self._claimed.pop(node, None)
            if taken := self._devices.taken_on(node):
                self._claimed[node] = _Charge(node, taken)
            gained |= self._replace(old, self._claimed.get(node))
        return gained

    def _replace(self, old: _Charge | None, new: _Charge | None) -> bool:
        if old == new:
            return False
        if new:
            self._count(new, +1)
        if old:
            self._count(old, -1)
            if node := self._open_node(old.node):
                self._note_gain(node)
        return old is not None

    def _count(self, charge: _Charge, sign: int) -> None:
        used = self._used.setdefault(charge.node, {})
        tally(used, charge.requests, sign)
        if not any(used.values()):
            del self._used[charge.node]
        if node := self._open_node(charge.node):
            self._adjust(node, charge.requests, -sign)
        elif node := self._nodes.get(charge.node):
            tally(node.free, charge.requests, -sign)

    def _adjust(self, node: Node, requests: Requests, sign: int) -> None:
        self._index.remove(node)
        tally(node.free, requests, sign)
        self._index.add(node)
        self._idle.update(node)

    def _open_node(self, name: str) -> Node | None:
        return None if name in self._avoided else self._nodes.get(name)

    def _open(self, node: Node) -> None:
        self._index.add(node)
        self._idle.update(node)
        self._nodes_in_domains += node.domain is not CLUSTER
        self._note_gain(node)

    def _close(self, node: Node) -> None:
        self._index.remove(node)
        self._idle.remove(node)
        self._nodes_in_domains -= node.domain is not CLUSTER
        del self._gains[node]

    def _note_gain(self, node: Node) -> None:
        self._gain += 1
        self._gains.pop(node, None)
        self._gains[node] = self._gain


def _charge_of(pod: Json) -> _Charge | None:
    spec, status = pod.get("spec") or {}, pod.get("status") or {}
    if status.get("phase") in ("Succeeded", "Failed"):
        return None
    # A terminating pod keeps its room until it ends, but the scheduler never binds one.
    deleted = pod["metadata"].get("deletionTimestamp")
    node = spec.get("nodeName") or (None if deleted else pinned_node(spec))
    return _Charge(sys.intern(node), requests_of(spec, status)) if node else None
