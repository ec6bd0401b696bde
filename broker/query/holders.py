"""Pure: which GPUs a job asks for, and who holds the GPUs now."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from broker.model import gpu_names
from broker.model.accelerator import parse_accelerator


class Holding(NamedTuple):
    """The GPUs of one rank of an active job. `node` is None for an unpinned pod."""

    context: str
    node: str | None
    model: str
    gpus: int
    owner: str
    job_id: str


@dataclass(frozen=True)
class Holder:
    """One owner's GPUs. `job_ids` begins with the job that holds the most."""

    owner: str
    gpus: int
    job_ids: list[str]


def holders_of(holdings: Iterable[Holding]) -> list[Holder]:
    """The owner who holds the most comes first."""
    by_owner: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for each in holdings:
        by_owner[each.owner][each.job_id] += each.gpus
    holders = [
        Holder(owner, jobs.total(), sorted(jobs, key=lambda id: (-jobs[id], id)))
        for owner, jobs in by_owner.items()
    ]
    return sorted(holders, key=lambda holder: (-holder.gpus, holder.owner))


def requests_of(spec: Mapping[str, Any]) -> list[str]:
    """Each alternative, such as `L4:2`, of a stored spec. Unknown fields do not matter."""
    resources = spec.get("resources", {})
    requests: list[str] = []
    for choice in resources.get("any_of") or resources.get("ordered") or [{}]:
        fields = resources | choice
        in_instance_type = (fields.get("instance_type") or "").split("--", 2)[2:]
        requests += fields.get("accelerators") or in_instance_type
    return list(dict.fromkeys(requests))


def would_do(model: str, requests: Sequence[str]) -> bool:
    """Whether GPUs of this model answer any of the requests, as far as its name tells."""
    return any(_answers(model, request) for request in requests)


def _answers(model: str, request: str) -> bool:
    wanted, vendor = parse_accelerator(request), gpu_names.known_vendor(model)
    if wanted.name is None:
        spare = (gpu_names.memory_gb(model) or 0) - (wanted.memory_gb or 0)
        return wanted.vendor in (None, vendor) and (spare == 0 or (spare > 0 and wanted.at_least))
    name, _ = gpu_names.model_and_units(wanted.name, wanted.count)
    if name == gpu_names.ANY_GPU:
        return vendor not in ("google", "aws") and not gpu_names.is_slice(model)
    if name == gpu_names.ANY_NEURON:
        return vendor == "aws"
    return model == name or gpu_names.stands_in_for(model, name)
