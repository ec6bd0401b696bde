"""A node as placement sees it: what it is, and what is free on it."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from broker.types import Json
from workers.accelerators.dra import claimable_offers
from workers.accelerators.offers import AcceleratorOffer, offers_of, preference, right_size
from workers.placement.constraints import NODE_NAME, Taint
from workers.placement.devices import NodeDevices
from workers.placement.requests import CPU, PODS, Requests, amounts_of
from workers.placement.requirements import PodRequirements
from workers.placement.topology import Domain

_CORDONED = Taint.of({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"})
_NOT_READY = Taint.of({"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"})
_USUAL_POD_LIMIT = 110


@dataclass(frozen=True, slots=True)
class NodeInfo:
    """What a node's manifest says, less all that placement does not read."""

    name: str
    labels: Mapping[str, str]  # with the name under NODE_NAME
    taints: tuple[Taint, ...]  # a cordon and unreadiness included
    offers: tuple[AcceleratorOffer, ...]
    allocatable: Mapping[str, int]
    size: Mapping[str, int]  # allocatable, with withdrawn accelerators back
    countable: bool = True  # False if only kube-scheduler can tell which accelerators are free

    @classmethod
    def of(cls, node: Json) -> "NodeInfo":
        metadata, spec, status = (node.get(part) or {} for part in ("metadata", "spec", "status"))
        name = sys.intern(metadata.get("name") or "")
        labels = {
            sys.intern(key): sys.intern(str(value))
            for key, value in (metadata.get("labels") or {}).items()
        }
        capacity = amounts_of(status.get("capacity"))
        allocatable = amounts_of(status.get("allocatable")) or capacity
        offers = claimable_offers(allocatable) or offers_of(labels, allocatable | capacity)
        # A hand-written node shape seldom gives a pod limit.
        size = {PODS: _USUAL_POD_LIMIT} | allocatable | {o.resource: o.installed for o in offers}

        # The node controller adds these two taints itself, but only a moment later.
        taints = set(map(Taint.of, spec.get("taints") or ()))
        if spec.get("unschedulable"):
            taints.add(_CORDONED)
        for condition in status.get("conditions") or ():
            if condition.get("type") == "Ready" and condition.get("status") != "True":
                taints.add(_NOT_READY)
        labels[NODE_NAME] = name
        return cls(name, labels, tuple(sorted(taints)), offers, allocatable, size)

    def with_devices(self, devices: NodeDevices) -> "NodeInfo":
        """With the GPUs of its ResourceSlices, unless a device plugin offers the same cards."""
        if not devices.installed or any(self.allocatable.get(o.resource) for o in self.offers):
            return self
        plugins = {offer.resource for offer in self.offers}
        size = {name: amount for name, amount in self.size.items() if name not in plugins}
        return replace(
            self,
            offers=claimable_offers(devices.installed),
            allocatable={**self.allocatable, **devices.usable},
            size={**size, **devices.installed},
            countable=devices.countable,
        )

    @property
    def ready(self) -> bool:
        return _NOT_READY not in self.taints

    @property
    def state(self) -> str:
        """Why the node takes no pods for now, or nothing."""
        if not self.ready:
            return "not ready"
        if _CORDONED in self.taints:
            return "cordoned"
        return "unavailable" if any(t.temporary and t.blocks for t in self.taints) else ""

    def manifest(self) -> dict[str, Any]:
        """The hardware and lasting settings, in a form that `NodeInfo.of` reads back."""
        labels = {key: value for key, value in self.labels.items() if key != NODE_NAME}
        taints = [
            {"key": taint.key, "value": taint.value, "effect": taint.effect}
            for taint in self.taints
            if not taint.temporary
        ]
        size = {name: f"{n}m" if name == CPU else str(n) for name, n in self.size.items()}
        return {
            "metadata": {"name": self.name, "labels": labels},
            "spec": {"taints": taints},
            "status": {"allocatable": size},
        }

    def matches(self, requirements: PodRequirements) -> list[AcceleratorOffer | None]:
        """The offers of the wanted model. A pod with no accelerator matches `None`."""
        if requirements.accelerator is None:
            return [None]
        return [
            offer
            for offer in self.offers
            if preference(requirements.accelerator, offer) is not None
        ]

    def blocking_taints(
        self, requirements: PodRequirements, offer: AcceleratorOffer | None
    ) -> list[Taint]:
        """The lasting taints that keep the pod off."""
        return [
            t for t in requirements.untolerated(self.taints, offer) if t.blocks and not t.temporary
        ]

    def holds_when_empty(
        self, requirements: PodRequirements, offer: AcceleratorOffer | None
    ) -> int:
        """How many such pods the node is big enough for."""
        if requirements.accelerator and offer and not right_size(requirements.accelerator, offer):
            return 0
        return copies(requirements.needs(offer), self.size)

    def could_run(self, requirements: PodRequirements) -> int:
        """How many such pods it would run, if it were empty and in good health."""
        return max(self.pods_by_model(requirements).values(), default=0)

    def pods_by_model(self, requirements: PodRequirements) -> Counter[str | None]:
        pods = Counter[str | None]()
        for offer in self.matches(requirements) if requirements.selects(self.labels) else ():
            if not self.blocking_taints(requirements, offer):
                pods[offer.model if offer else None] += self.holds_when_empty(requirements, offer)
        return pods


class Node:
    """A node that is in the cluster now, with what is free on it."""

    __slots__ = ("domain", "free", "info")

    def __init__(self, info: NodeInfo, used: Mapping[str, int], domain: Domain) -> None:
        self.info = info
        self.domain = domain  # the narrowest that it is in
        self.free = dict(info.allocatable)  # negative where overbooked
        tally(self.free, used.items(), -1)

    def has_room(self, needs: Requests) -> bool:
        free = self.free
        for resource, amount in needs:  # noqa: SIM110 (the hottest loop; all() doubles its time)
            if free.get(resource, 0) < amount:
                return False
        return True

    def may_fit(self, requirements: PodRequirements) -> bool:
        """A quick first test, on amounts alone."""
        if requirements.accelerator is None:
            return self.has_room(requirements.requests)
        for offer in self.info.offers:
            if self.free.get(offer.resource, 0) >= requirements.accelerator.units:
                return self.has_room(requirements.requests)
        return False


def copies(needs: Requests, room: Mapping[str, int]) -> int:
    return max(0, min(room.get(resource, 0) // amount for resource, amount in needs))


def tally(amounts: dict[str, int], change: Iterable[tuple[str, int]], sign: int) -> None:
    for resource, amount in change:
        amounts[resource] = amounts.get(resource, 0) + sign * amount
