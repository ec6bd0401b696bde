"""What a job's failed attempts say about where its next attempt should not go."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter

from broker.model.base import Record

MAX_AVOIDED_NODES = 16


class Avoidance(Record):
    """What one job keeps away from in one context."""

    nodes: tuple[str, ...] = ()
    """The nodes that ended its earlier attempts. It prefers others."""
    unable: bool = False
    """One of them could not even start it, so it is worth waiting for another."""
    refusal: tuple[str, str] | None = None
    """The reason and message with which the context refused its pod."""

    def with_nodes(self, nodes: Sequence[str], *, unable: bool) -> "Avoidance":
        latest = tuple(dict.fromkeys([*nodes, *self.nodes]))[:MAX_AVOIDED_NODES]
        return self.model_copy(update={"nodes": latest, "unable": unable or self.unable})


Avoidances = Mapping[str, Avoidance]
"""By context."""

AVOIDANCES: TypeAdapter[Avoidances] = TypeAdapter(Avoidances)


def prefer_other_nodes(pod: dict[str, Any], nodes: Sequence[str]) -> None:
    """Asks kube-scheduler to put an unpinned pod on none of these nodes, if it can."""
    if nodes:
        fields = [{"key": "metadata.name", "operator": "NotIn", "values": [each]} for each in nodes]
        affinity = pod["spec"].setdefault("affinity", {}).setdefault("nodeAffinity", {})
        preferred = affinity.setdefault("preferredDuringSchedulingIgnoredDuringExecution", [])
        preferred.append({"weight": 100, "preference": {"matchFields": fields}})
