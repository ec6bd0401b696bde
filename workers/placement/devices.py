"""Counting the GPUs that ResourceSlices publish and ResourceClaims take, node by node."""

from collections import Counter, defaultdict
from typing import NamedTuple

from broker.types import Json
from workers.accelerators.dra import DeviceKind
from workers.placement.requests import Requests

CLAIMED_DEVICES = "broker/claimed-devices"
"""Annotates our pod with `COUNT RESOURCE`. Its claim has the same name as the pod."""

_Pool = tuple[str, str]  # a driver, and its name for the pool
_DeviceId = tuple[_Pool, str]


class _Device(NamedTuple):
    name: str
    node: str
    resource: str
    tainted: bool
    divisible: bool


class _Slice(NamedTuple):
    generation: int
    slices_in_pool: int
    devices: list[_Device]


class NodeDevices(NamedTuple):
    """One node's devices, by resource name."""

    installed: Counter[str]
    usable: Counter[str]
    countable: bool
    """False if devices overlap or are shared, so that only kube-scheduler knows what is free."""


class DeviceTracker:
    """Slices, claims and pods may arrive in any order. An update returns the nodes it affects."""

    def __init__(self) -> None:
        self._slices: defaultdict[_Pool, dict[str, _Slice]] = defaultdict(dict)
        self._pool_of_slice: dict[str, _Pool] = {}
        self._nodes_of_pool: dict[_Pool, set[str]] = {}
        self._on_node: defaultdict[str, dict[_DeviceId, _Device]] = defaultdict(dict)
        self._allocated: dict[str, list[_DeviceId]] = {}  # by claim
        self._claims_on = Counter[_DeviceId]()
        self._pods: defaultdict[str, dict[str, tuple[str, int]]] = defaultdict(dict)  # by node
        self._node_of_pod: dict[str, str] = {}

    def __bool__(self) -> bool:
        return bool(self._nodes_of_pool)

    def on_node(self, node: str) -> NodeDevices:
        devices = self._on_node.get(node, {}).values()
        return NodeDevices(
            Counter(each.resource for each in devices),
            Counter(each.resource for each in devices if not each.tainted),
            not any(each.divisible for each in devices),
        )

    def taken_on(self, node: str) -> Requests:
        """What claims hold, and what our pods will get once their claims are allocated."""
        taken = Counter(
            device.resource
            for device_id, device in self._on_node.get(node, {}).items()
            if device_id in self._claims_on and not device.tainted
        )
        for key, (resource, count) in self._pods.get(node, {}).items():
            if key not in self._allocated:
                taken[resource] += count
        return tuple(sorted(taken.items()))

    def put_slice(self, name: str, resource_slice: Json | None) -> set[str]:
        """None removes it."""
        pools = set()
        if old := self._pool_of_slice.pop(name, None):
            del self._slices[old][name]
            pools.add(old)
        if spec := resource_slice and resource_slice["spec"]:
            pool = self._pool_of_slice[name] = (spec["driver"], spec["pool"]["name"])
            self._slices[pool][name] = _slice_of(spec)
            pools.add(pool)
        return {node for pool in pools for node in self._count_pool(pool)}

    def put_claim(self, key: str, claim: Json | None) -> set[str]:
        """None removes it. Several pods may share a claim, so claims are counted, and not pods."""
        old = self._allocated.pop(key, [])
        allocation = (claim or {}).get("status", {}).get("allocation") or {}
        new = [
            ((each["driver"], each["pool"]), each["device"])
            for each in allocation.get("devices", {}).get("results") or ()
            if not each.get("adminAccess")
        ]
        if new:
            self._allocated[key] = new
        self._claims_on.update(new)
        for device_id in old:
            self._claims_on[device_id] -= 1
            if not self._claims_on[device_id]:
                del self._claims_on[device_id]
        nodes = {node for pool, _ in (*old, *new) for node in self._nodes_of_pool.get(pool, ())}
        return nodes | ({self._node_of_pod[key]} if key in self._node_of_pod else set())

    def put_pod(self, key: str, node: str | None, annotation: str | None) -> set[str]:
        """`node` is None once the pod takes no room."""
        nodes = set()
        if old := self._node_of_pod.pop(key, None):
            del self._pods[old][key]
            if not self._pods[old]:
                del self._pods[old]
            nodes.add(old)
        count, _, resource = (annotation or "").partition(" ")
        if node and count.isdecimal() and DeviceKind.of_resource(resource):
            self._node_of_pod[key] = node
            self._pods[node][key] = (resource, int(count))
            nodes.add(node)
        return nodes

    def _count_pool(self, pool: _Pool) -> set[str]:
        before = self._nodes_of_pool.pop(pool, set())
        for node in before:
            others = {key: each for key, each in self._on_node.pop(node).items() if key[0] != pool}
            if others:
                self._on_node[node] = others
        slices = self._slices[pool].values()
        if not slices:
            del self._slices[pool]
        newest = max((each.generation for each in slices), default=0)
        current = [each for each in slices if each.generation == newest]
        for each in current:
            # Its driver is still publishing it, so jobs wait a moment for the whole of it.
            incomplete = len(current) != each.slices_in_pool
            for device in each.devices:
                self._nodes_of_pool.setdefault(pool, set()).add(device.node)
                tainted = device.tainted or incomplete
                self._on_node[device.node][pool, device.name] = device._replace(tainted=tainted)
        return before | self._nodes_of_pool.get(pool, set())


def _slice_of(spec: Json) -> _Slice:
    devices = [
        _Device(
            device["name"],
            node,
            kind.resource,
            any(t.get("effect") in ("NoSchedule", "NoExecute") for t in device.get("taints") or ()),
            bool(device.get("consumesCounters") or device.get("allowMultipleAllocations")),
        )
        for device in spec.get("devices") or ()
        if (node := device.get("nodeName") or spec.get("nodeName"))
        and (kind := DeviceKind.of(spec["driver"], device))
    ]
    return _Slice(spec["pool"].get("generation", 0), spec["pool"]["resourceSliceCount"], devices)
