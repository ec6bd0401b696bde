"""What a cluster has and what is free, for `broker gpus`."""

from dataclasses import dataclass

from workers.accelerators.offers import AcceleratorOffer
from workers.placement.capacity import Capacity
from workers.placement.nodes import Node
from workers.placement.requests import CPU, MEMORY, PODS


@dataclass(frozen=True, slots=True)
class ModelSummary:
    """The accelerators of one model in a cluster."""

    model: str
    total: int  # installed: withdrawn ones and those on nodes out of service included
    free: int  # on nodes in service
    largest: int  # the biggest one-pod request that would start now
    nodes: int


@dataclass(frozen=True, slots=True)
class NodeSummary:
    """The accelerators of one model on one node, and the node's CPUs and memory."""

    node: str
    model: str | None
    total: int
    free: int  # 0 while the node is out of service
    cpus: float
    free_cpus: float
    memory: int  # bytes
    free_memory: int
    state: str  # "", "cordoned", "not ready", "unavailable" or "avoided"
    domains: dict[str, str]


def inventory(capacity: Capacity) -> list[ModelSummary]:
    """One line per model, by name. Lasting taints are not weighed: a job may tolerate them."""
    by_model: dict[str, list[tuple[NodeSummary, int]]] = {}
    for node in capacity.nodes():
        usable = all(node.free.get(resource, 0) > 0 for resource in (CPU, MEMORY, PODS))
        for offer in node.info.offers:
            row = _row(capacity, node, offer)
            partial_tpu = offer.vendor == "google" and row.free < row.total
            startable = row.free if usable and not partial_tpu else 0
            by_model.setdefault(offer.model, []).append((row, startable))
    return [
        ModelSummary(
            model=model,
            total=sum(row.total for row, _ in rows),
            free=sum(row.free for row, _ in rows),
            largest=max(startable for _, startable in rows),
            nodes=len({row.node for row, _ in rows}),
        )
        for model, rows in sorted(by_model.items())
    ]


def node_summaries(capacity: Capacity) -> list[NodeSummary]:
    """One line per node and model, by name."""
    return [
        _row(capacity, node, offer)
        for node in capacity.nodes()
        for offer in node.info.offers or (None,)
    ]


def _row(capacity: Capacity, node: Node, offer: AcceleratorOffer | None) -> NodeSummary:
    info = node.info
    state = capacity.state_of(info)
    return NodeSummary(
        node=info.name,
        model=offer.model if offer else None,
        total=offer.installed if offer else 0,
        free=max(0, node.free.get(offer.resource, 0)) if offer and not state else 0,
        cpus=info.size.get(CPU, 0) / 1000,
        free_cpus=max(0, node.free.get(CPU, 0)) / 1000,
        memory=info.size.get(MEMORY, 0),
        free_memory=max(0, node.free.get(MEMORY, 0)),
        state=state,
        domains=node.domain.names,
    )
