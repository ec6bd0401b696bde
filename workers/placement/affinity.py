"""What keeps the ranks of a gang together when kube-scheduler or Kueue picks their nodes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from broker.types import Json
from workers.placement.capacity import Capacity, Slot
from workers.placement.requirements import PodRequirements


@dataclass(frozen=True)
class Affinity:
    """Label keys, widest first, whose values the ranks must share or should share."""

    required: tuple[str, ...] = ()
    preferred: tuple[str, ...] = ()
    towards: dict[str, str] = field(default_factory=dict)
    """The labels of the domain in which the worker has seen room for all of them."""


def affinity_for(
    capacity: Capacity,
    requirements: PodRequirements,
    slots: Sequence[Slot] = (),
    also: Iterable[Json] = (),
) -> Affinity:
    """From a node that could run the pod. `required` stays empty if no label is known for it."""
    topology, level, groups = capacity.topology, requirements.within, capacity.node_groups
    chosen = [info for slot in slots[:1] if (info := capacity.info(slot.node))]
    known = chosen or [*(group[0] for group in groups.groups(requirements)), *groups.read(also)]
    able = (info for info in known if info.could_run(requirements))
    example = next((i for i in able if not level or topology.of_labels(level, i.labels)), None)
    seen = topology.narrowest(example.labels).labels if example else ()
    required: tuple[str, ...] = ()
    if level:
        domain = topology.of_labels(level, example.labels) if example else None
        required = tuple(domain.labels) if domain else topology.assumed_labels(level)
    levels = seen or [each.label for each in topology.declared]
    shared = [slot.domain.labels.items() for slot in slots]
    towards = {k: v for k, v in (shared[0] if shared else ()) if all((k, v) in s for s in shared)}
    return Affinity(required, tuple(each for each in levels if each not in required), towards)
