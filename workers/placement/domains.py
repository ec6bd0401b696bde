"""Which domain a job with a required level should wait for, or clear."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Set

from workers.placement.capacity import Capacity
from workers.placement.requests import CPU
from workers.placement.requirements import PodRequirements
from workers.placement.topology import Domain

_MAX_DOMAINS = 8


def in_nearest_domains(
    capacity: Capacity,
    requirements: PodRequirements,
    count: int,
    *,
    clearable: Mapping[str, int] | None = None,
    preferred: Set[str] = frozenset(),
) -> list[PodRequirements]:
    """The requirements, kept to each of the few domains that lack the least for `count` pods.

    `clearable` is the most GPUs that can be freed on each node. Between equals, a domain with one
    of the `preferred` nodes goes first. With no required level, the requirements stay as they are.
    """
    if requirements.within is None:
        return [requirements]
    lacks: defaultdict[tuple[Domain, str | None], list[int]] = defaultdict(list)
    favoured = set()
    for domain, model, node, lack in _lacks(capacity, requirements, count, clearable):
        lacks[domain, model].append(lack)
        if node in preferred:
            favoured.add(domain)
    ranked = sorted(
        (sum(sorted(each)[:count]), domain not in favoured, len(each), index, domain)
        for index, ((domain, _), each) in enumerate(lacks.items())
        if len(each) >= count
    )
    domains = list(dict.fromkeys(domain for *_, domain in ranked))[:_MAX_DOMAINS]
    return [requirements.inside(domain.labels) for domain in domains]


def _lacks(
    capacity: Capacity,
    requirements: PodRequirements,
    count: int,
    clearable: Mapping[str, int] | None,
) -> Iterator[tuple[Domain, str | None, str, int]]:
    """For each pod that a node could hold, the GPUs or else the CPUs that it lacks there."""
    for group in capacity.node_groups.groups(requirements):
        first, domain = group[0], capacity.domain_of(group[0], requirements)
        if not (domain and first.could_run(requirements)):
            continue
        for offer in first.matches(requirements):
            resource, model = (offer.resource, offer.model) if offer else (CPU, None)
            amount = dict(requirements.needs(offer)).get(resource, 0)
            pods = min(first.holds_when_empty(requirements, offer), count)
            for info in (each for each in group if not capacity.state_of(each)):
                free = capacity.free_on(info.name, resource)
                for lack in (amount * (n + 1) - free for n in range(pods)):
                    if clearable is None or lack <= clearable.get(info.name, 0):
                        yield domain, model, info.name, min(max(lack, 0), amount)
