"""Why a job does not fit, in a word for programs and a sentence for people."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from broker.model.gpu_names import TPU_SLICE_LABEL
from broker.model.job import LEVEL_NAMES
from broker.model.quantities import format_bytes
from broker.model.reasons import Reason
from workers.accelerators.offers import AcceleratorOffer
from workers.placement.capacity import Capacity, Slot
from workers.placement.gang import Room, pods_in
from workers.placement.node_index import NodeMatch
from workers.placement.nodes import NodeInfo
from workers.placement.requests import CPU, MEMORY, PODS
from workers.placement.requirements import NO_SPOT_RULE, SPOT_RULE, PodRequirements
from workers.placement.topology import NVLINK

_STORAGE = "ephemeral-storage"
_BUSY = {
    CPU: Reason.CPUS_BUSY,
    MEMORY: Reason.MEMORY_BUSY,
    PODS: Reason.POD_LIMIT_REACHED,
    _STORAGE: Reason.STORAGE_BUSY,
}
BUSY_REASONS = {*_BUSY.values(), Reason.GPUS_BUSY, Reason.RESOURCES_BUSY, Reason.DOMAINS_BUSY}
"""With these, a job waits only for other pods to end."""
_NOUNS = {CPU: "CPUs", MEMORY: "of memory", PODS: "pod slot", _STORAGE: "of ephemeral storage"}
_MAX_LISTED = 8
NO_ACCELERATORS = "no accelerators"
_DISK_HINT = ". Lower disk_size, or ask an administrator to set kubernetes.ignore_disk_size"

# Groups of like nodes, and how many of the job's pods each group could run.
Able = Sequence[tuple[Sequence[NodeInfo], int]]
_Candidate = tuple[NodeInfo, AcceleratorOffer | None]


def room(slots: Sequence[Slot]) -> str:
    return f"there is room on {_listed(slot.node for slot in slots)}"


def wait(
    capacity: Capacity, requirements: PodRequirements, count: int, able: Able
) -> tuple[str, str]:
    """The reason and message for a job that the present nodes could run, but not now."""
    in_service = sum(pods for group, pods in able if not _out(group[0], requirements))
    nearest = list(capacity.roomiest(requirements))
    if in_service < count or not nearest:
        return _unavailable(capacity, able)

    placed = capacity.choose(requirements, count) if count > 1 else []
    nearest = [each for each in nearest if not placed or each.model == placed[0].model]
    shortfalls = [
        (_shortfall(requirements, c, 1 + sum(p.node is c.node for p in placed)), c) for c in nearest
    ]
    short, match = min(shortfalls, key=lambda pair: _distance(requirements, *pair))
    if not short:
        return _unavailable(capacity, able)

    info, offer = match.node.info, match.offer
    needs = dict(requirements.needs(offer))
    message = "; ".join(
        f"needs {_phrase(resource, needs[resource], offer)} and has "
        f"{_amount(resource, needs[resource] - missing)} free, {_amount(resource, missing)} short"
        for resource, missing in short.items()
    )
    message = f"on the nearest node, {info.name}, it {message}"
    if count > 1:
        message = f"{len(placed)} of {count} pods fit now; for the next, {message}"
    if offer is None or offer.resource not in short:
        return _BUSY.get(next(iter(short)), Reason.RESOURCES_BUSY), message
    allocatable = info.allocatable.get(offer.resource, 0)
    if withdrawn := max(0, offer.installed - allocatable):
        verb = "is" if withdrawn == 1 else "are"
        message += f"; {withdrawn} of the node's {offer.installed} {verb} withdrawn"
    return Reason.GPUS_WITHDRAWN if allocatable < requirements.units else Reason.GPUS_BUSY, message


def wait_for_domain(
    capacity: Capacity, requirements: PodRequirements, count: int, able: Able
) -> tuple[str, str]:
    """The same, for a job whose pods must share a domain."""
    anywhere = replace(requirements, within=None)
    placed = capacity.choose(requirements, count)
    room = "none has room for any"
    if placed:
        roomiest = capacity.domain_of(placed[0].node.info, requirements)
        room = f"the one with most room, {roomiest}, has room for {len(placed)}"
    message = f"needs {count} pods in one {_level(requirements)}, and {room} now"
    if capacity.place(anywhere, count):
        return Reason.DOMAINS_BUSY, message
    reason, detail = wait(capacity, anywhere, count, able)
    return reason, f"{message}. In the whole cluster, {detail}"


def _level(requirements: PodRequirements) -> str:
    level = requirements.within or ""
    if level == TPU_SLICE_LABEL and requirements.accelerator and requirements.accelerator.hosts > 1:
        return "TPU slice"
    if level == NVLINK:
        return "NVLink domain"
    return level if level in LEVEL_NAMES else f"{level} domain"


def unlabelled(requirements: PodRequirements) -> str:
    return (
        f"needs its pods in one {_level(requirements)}, but no node that could run them is known "
        "to have a label for that. Leave topology out, give a label key there, or ask an "
        "administrator to set kubernetes.topology"
    )


def _out(info: NodeInfo, requirements: PodRequirements) -> bool:
    return any(t.temporary and t.blocks for t in requirements.untolerated(info.taints, None))


def _unavailable(capacity: Capacity, able: Able) -> tuple[str, str]:
    states = [
        f"{info.name} is {state}"
        for group, _ in able
        for info in group[: _MAX_LISTED + 1]
        if (state := capacity.state_of(info))
    ]
    detail = f": {_listed(states)}" if states else ""
    return Reason.NODES_UNAVAILABLE, f"nodes that it needs are out of service{detail}"


def distance(requirements: PodRequirements, match: NodeMatch, pods: int) -> tuple[int, float]:
    """How far the node is from having room for the last of `pods`."""
    return _distance(requirements, _shortfall(requirements, match, pods), match)[:2]


def _shortfall(requirements: PodRequirements, match: NodeMatch, pods: int) -> dict[str, int]:
    """What the node lacks for the last of `pods`."""
    accelerator = match.offer.resource if match.offer else None
    needs = sorted(requirements.needs(match.offer), key=lambda need: need[0] != accelerator)
    free = match.node.free
    return {
        resource: min(amount, missing)
        for resource, amount in needs
        if (missing := amount * pods - free.get(resource, 0)) > 0
    }


def _distance(
    requirements: PodRequirements, short: dict[str, int], match: NodeMatch
) -> tuple[int, float, str]:
    needs = dict(requirements.needs(match.offer))
    accelerators = short.get(match.offer.resource, 0) if match.offer else 0
    return accelerators, sum(n / needs[r] for r, n in short.items()), match.node.info.name


def never(
    infos: Sequence[NodeInfo], requirements: PodRequirements, count: int, most: Sequence[Room[Any]]
) -> str:
    """Names the first requirement that leaves no node, and what there is instead."""
    if most and requirements.within:
        return (
            f"needs {count} pods in one {_level(requirements)}, and the largest, "
            f"{most[0].domain}, could hold {pods_in(most)} even when empty"
        )
    if most:
        return (
            f"needs {count} pods at once, and the nodes could hold {pods_in(most)} even when empty"
        )
    if requirements.within and any(info.could_run(requirements) for info in infos):
        return unlabelled(requirements)

    left = [(info, offer) for info in infos for offer in info.matches(requirements)]
    subject = f"node with {requirements.accelerator.label}" if requirements.accelerator else "node"
    if not left:
        models = (offer.model for info in infos for offer in info.offers)
        return f"there is no {subject}; the cluster has {_listed(models) or NO_ACCELERATORS}"

    for rule in requirements.rules:
        matching = [(info, offer) for info, offer in left if rule.holds(info.labels)]
        if not matching and rule == SPOT_RULE:
            return f"no {subject} is labelled as a spot node"
        if not matching and rule == NO_SPOT_RULE:
            return f"every {subject} is a spot node, and the job says use_spot: false"
        if not matching:
            keys = {requirement.key for term in rule.terms for requirement in term}
            seen = _listed(f"{k}={m.labels[k]}" for m, _ in left for k in keys if k in m.labels)
            return f"no {subject} matches {rule}" + (f"; there is {seen}" if seen else "")
        left = matching
    if requirements.rules:
        subject = f"matching {subject}"

    big_enough = [(m, offer) for m, offer in left if m.holds_when_empty(requirements, offer)]
    if not big_enough:
        return _too_small(left, requirements, subject)
    taints = _listed(
        str(t) for info, offer in big_enough for t in info.blocking_taints(requirements, offer)
    )
    return f"every {subject} that is big enough has a taint that it does not tolerate: {taints}"


def _too_small(left: Sequence[_Candidate], requirements: PodRequirements, subject: str) -> str:
    offers = [offer for _, offer in left if offer]
    if offers and all(offer.vendor == "google" for offer in offers):
        sizes = {offer.installed for offer in offers}
        if requirements.units not in sizes:
            return (
                f"needs {requirements.units} {offers[0].model}, but a pod takes all of a "
                f"host's chips, and hosts have {_listed(map(str, sizes))}"
            )
        hosts = {offer.hosts for offer in offers if offer.installed == requirements.units}
        if requirements.accelerator and requirements.accelerator.hosts not in hosts:
            return (
                f"needs a slice of {requirements.accelerator.hosts} {offers[0].model} hosts, but "
                f"a job takes all of a slice's hosts, and slices have {_listed(map(str, hosts))}"
            )

    def lacks(candidate: _Candidate) -> list[tuple[str, int, int]]:
        info, offer = candidate
        sizes = ((r, amount, info.size.get(r, 0)) for r, amount in requirements.needs(offer))
        return [(resource, amount, size) for resource, amount, size in sizes if size < amount]

    def distance(candidate: _Candidate) -> float:
        return sum(1 - size / amount for _, amount, size in lacks(candidate)) or float("inf")

    nearest = min(left, key=distance)
    lacking = lacks(nearest)
    needed = " and ".join(_phrase(resource, n, nearest[1]) for resource, n, _ in lacking)
    present = " and ".join(_amount(resource, size) for resource, _, size in lacking)
    short = " and ".join(_amount(resource, n - size) for resource, n, size in lacking)
    hint = _DISK_HINT if any(resource == _STORAGE for resource, _, _ in lacking) else ""
    nearest_has = f"the nearest {subject} has {present}, {short} short"
    return f"needs {needed} in one pod, and {nearest_has}{hint}"


def _phrase(resource: str, amount: int, offer: AcceleratorOffer | None) -> str:
    noun = offer.model if offer and offer.resource == resource else _NOUNS.get(resource, resource)
    return f"{_amount(resource, amount)} {'CPU' if (resource, amount) == (CPU, 1000) else noun}"


def _amount(resource: str, amount: int) -> str:
    if resource == CPU:
        return str(Decimal(amount) / 1000)
    in_bytes = resource in (MEMORY, _STORAGE) or resource.startswith("hugepages-")
    return format_bytes(amount) if in_bytes else str(amount)


def _listed(items: Iterable[str]) -> str:
    distinct = sorted(set(items))
    return ", ".join(distinct[:_MAX_LISTED]) + (" and more" * (len(distinct) > _MAX_LISTED))
