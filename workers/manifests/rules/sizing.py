"""Gives each container the requests and limits that the namespace demands, and a claim its size.

Whatever a LimitRange would fill in is written out, so that the pod leaves admission as it came.
An amount that the job gave is only ever raised, but for the little that `await-done` may need.
Where no sizes can meet the rules, the pod is still built, and `violations.py` says why.
"""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal, NamedTuple

from broker.types import Json
from workers.accelerators.offers import is_accelerator
from workers.manifests import naming
from workers.manifests.inputs import PodInputs
from workers.manifests.rules.facts import (
    CLAIM,
    CONTAINER,
    DEFAULT_LIMIT,
    DEFAULT_REQUEST,
    DISK,
    MAX,
    MIN,
    POD,
    RATIO,
    ClusterFacts,
)
from workers.manifests.rules.quotas import quotas_on, total_of
from workers.placement.requests import CPU, MEMORY, amounts_of

SMALL = {CPU: "100m", MEMORY: "64Mi", DISK: "64Mi"}
"""Enough for a container that only waits."""

_SMALL = amounts_of(SMALL)
# For a container that must have a limit, where neither it nor the namespace names any amount.
_LAST_RESORT = amounts_of({CPU: "1", MEMORY: "1Gi", DISK: "10Gi"})
_UNBOUNDED = 2**62

_Role = Literal["plain", "sidecar", "init"]


class _Size(NamedTuple):
    request: int
    limit: int | None


@dataclass(frozen=True)
class _Need:
    """What one container says of one resource. A `wish` is a limit that may give way."""

    name: str
    role: _Role
    request: int | None
    limit: int | None
    wish: int | None = None


@dataclass(frozen=True)
class _Bounds:
    """All the rules on one resource, for one pod. The totals are the pod's."""

    least: int
    most: int
    ratio: Fraction | None
    default_request: int
    default_limit: int | None
    least_total: int
    most_requests: int
    most_limits: int
    needs_limits: bool
    last_resort: int


def size_pod(pod: Json, inputs: PodInputs, wishes: Mapping[str, str]) -> None:
    """`wishes` are the limits that `set_pod_resource_limits` gave."""
    spec, facts = pod["spec"], inputs.facts
    for resource in _SMALL:
        if _is_ruled(resource, spec, facts):
            wish = amounts_of(dict(wishes)).get(resource)
            _size_resource(spec, resource, facts, inputs.spec.num_nodes, wish)
    for resource in sorted({r.resource for r in facts.ranges if r.kind == CONTAINER} - {*_SMALL}):
        _size_countable(spec, resource, facts)
    for least in facts.range_rules("storage", MIN, CLAIM):
        for requests in (each["resources"]["requests"] for each in claims_of(spec)):
            if amounts_of(requests)["storage"] < least.amount:
                requests["storage"] = least.quantity


def containers_of(spec: Json) -> list[Json]:
    return [*spec["containers"], *(spec.get("initContainers") or ())]


def claims_of(spec: Json) -> list[Json]:
    """The specs of the claims that Kubernetes will make for the pod."""
    templates = (
        (volume.get("ephemeral") or {}).get("volumeClaimTemplate") or {}
        for volume in spec.get("volumes") or ()
    )
    claims = (each.get("spec") or {} for each in templates)
    return [c for c in claims if "storage" in ((c.get("resources") or {}).get("requests") or ())]


def amount_in(container: Json, bound: str, resource: str) -> int | None:
    return amounts_of((container.get("resources") or {}).get(bound)).get(resource)


def _is_ruled(resource: str, spec: Json, facts: ClusterFacts) -> bool:
    return any(each.resource == resource for each in facts.ranges) or (
        resource != DISK
        and any(quotas_on(spec, facts, b, resource, surely=False) for b in ("requests", "limits"))
    )


def _size_resource(
    spec: Json, resource: str, facts: ClusterFacts, ranks: int, wish: int | None
) -> None:
    containers, added = containers_of(spec), facts.mutations
    bounds = _bounds(spec, resource, facts, ranks)
    needs = [_need(each, spec, resource, bounds, wish) for each in containers]
    # What admission adds counts towards the pod's totals.
    sidecars = [*added.containers, *(c for c in added.init_containers if c.get("restartPolicy"))]
    requests, limits = (
        sum(amount_in(each, bound, resource) or 0 for each in sidecars)
        for bound in ("requests", "limits")
    )
    bounds = replace(
        bounds,
        least_total=bounds.least_total - requests,
        most_requests=bounds.most_requests - requests,
        most_limits=bounds.most_limits - limits,
    )
    for container, size in zip(containers, _sizes(needs, bounds, _SMALL[resource]), strict=True):
        _write(container, resource, size)


def _bounds(spec: Json, resource: str, facts: ClusterFacts, ranks: int) -> _Bounds:
    def amounts(field: str, *kinds: str) -> list[int]:
        return facts.range_amounts(resource, field, *kinds)

    def most_of(bound: str) -> int:
        totals = (
            total_of(q, resource) for q in quotas_on(spec, facts, bound, resource, surely=True)
        )
        shares = [each // ranks for each in totals if each is not None]
        return min([_UNBOUNDED, *amounts(MAX, POD), *shares])

    # A ratio that every container keeps to holds for their sum too.
    ratio = min((r.ratio for r in facts.range_rules(resource, RATIO, CONTAINER, POD)), default=None)
    if ratio and ratio.denominator > 1:
        ratio -= Fraction(1, 10**9)  # Kubernetes compares floats, which can miss by a hair.
    # Kubernetes itself copies a max to a missing default, and that is no amount to reserve.
    requests = set(amounts(DEFAULT_REQUEST, CONTAINER)) - set(amounts(MAX, CONTAINER))
    some_limit = any(amount_in(c, "limits", resource) is not None for c in containers_of(spec))
    return _Bounds(
        least=max(amounts(MIN, CONTAINER), default=0),
        most=min(amounts(MAX, CONTAINER, POD), default=_UNBOUNDED),
        ratio=ratio,
        default_request=min(requests, default=0),
        default_limit=max(amounts(DEFAULT_LIMIT, CONTAINER), default=None),
        least_total=max(amounts(MIN, POD), default=0),
        most_requests=most_of("requests"),
        most_limits=most_of("limits"),
        needs_limits=bool(
            ratio
            or amounts(MAX, CONTAINER, POD)
            or amounts(DEFAULT_LIMIT, CONTAINER)
            or (some_limit and amounts(MIN, POD))
            or (resource != DISK and quotas_on(spec, facts, "limits", resource, surely=False))
        ),
        last_resort=_LAST_RESORT[resource],
    )


def _need(container: Json, spec: Json, resource: str, bounds: _Bounds, wish: int | None) -> _Need:
    name = container["name"]
    role: _Role = "sidecar" if container.get("restartPolicy") == "Always" else "init"
    if container in spec["containers"]:
        role = "plain"
    request, limit = (amount_in(container, each, resource) for each in ("requests", "limits"))
    if request is None:
        request = limit  # As the API server does.
    if name in (naming.DONE, naming.COLLECTION):
        limited = limit is not None or bounds.needs_limits
        return _Need(name, role, 0, None, _SMALL[resource] if limited else None)
    if name.startswith((naming.COPIER, naming.MOUNTER)):
        request, limit = (each and min(each, bounds.most) for each in (request, limit))
    elif limit is not None and limit == wish:
        return _Need(name, role, request, None, wish)
    return _Need(name, role, request, limit)


def _sizes(needs: Sequence[_Need], bounds: _Bounds, small: int) -> list[_Size]:
    """The amounts that the job did not give shrink together, until the pod's totals are kept."""

    def exceeds(ceiling: int) -> bool:
        return any(_excess(needs, _sizes_under(ceiling, needs, bounds), bounds))

    if not exceeds(_UNBOUNDED):
        return _sizes_under(_UNBOUNDED, needs, bounds)
    ceiling = small + bisect_right(range(small + 1, _UNBOUNDED), False, key=exceeds)
    return _with_room_for_done(needs, _sizes_under(ceiling, needs, bounds), bounds)


def _sizes_under(ceiling: int, needs: Sequence[_Need], bounds: _Bounds) -> list[_Size]:
    sizes = [_size(each, bounds, ceiling) for each in needs]
    lack = bounds.least_total - _beside_main(needs, [each.request for each in sizes])
    if lack > 0:
        main = _place_of(naming.MAIN, needs)
        least = sizes[main].request + lack
        sizes[main] = _size(needs[main], replace(bounds, least=least), ceiling)
    return sizes


def _size(need: _Need, bounds: _Bounds, ceiling: int) -> _Size:
    asked = min(bounds.default_request, ceiling) if need.request is None else need.request
    request, limit = max(asked, bounds.least), need.limit
    if limit is None and (need.wish or bounds.needs_limits):
        limit = need.wish or bounds.default_limit or need.request or bounds.last_resort
        limit = min(limit, ceiling, bounds.most)
        if bounds.ratio and need.request:
            limit = min(limit, math.floor(request * bounds.ratio))
        limit = max(limit, request)
    if limit is None:
        return _Size(request, None)
    limit = max(limit, bounds.least)
    return _Size(max(request, math.ceil(limit / bounds.ratio) if bounds.ratio else 0), limit)


def _with_room_for_done(needs: Sequence[_Need], sizes: list[_Size], bounds: _Bounds) -> list[_Size]:
    """A gang that takes exactly what is allowed still runs: `main` yields to `await-done`."""
    if all(each.name != naming.DONE for each in needs):
        return sizes
    place = _place_of(naming.MAIN, needs)
    main, done = sizes[place], sizes[_place_of(naming.DONE, needs)]
    over = _excess(needs, sizes, bounds)
    if over.request > done.request or (over.limit or 0) > (done.limit or 0):
        return sizes
    request, limit = main.request - over.request, main.limit
    if limit is not None:
        limit -= over.limit or 0
        request = min(request, limit)
        limit = min(limit, math.floor(request * bounds.ratio)) if bounds.ratio else limit
    if request >= max(bounds.least, main.request / 2):
        sizes[place] = _Size(request, limit)
    return sizes


def _excess(needs: Sequence[_Need], sizes: Sequence[_Size], bounds: _Bounds) -> _Size:
    def over(amounts: list[int], most: int) -> int:
        sidecars, peak = 0, _beside_main(needs, amounts)
        for amount, need in zip(amounts, needs, strict=True):
            # An init container runs beside the sidecars that have started before it.
            if need.role == "init":
                peak = max(peak, sidecars + amount)
            sidecars += amount if need.role == "sidecar" else 0
        return max(0, peak - most)

    return _Size(
        over([each.request for each in sizes], bounds.most_requests),
        over([each.limit or 0 for each in sizes], bounds.most_limits),
    )


def _beside_main(needs: Sequence[_Need], amounts: Sequence[int]) -> int:
    return sum(n for n, need in zip(amounts, needs, strict=True) if need.role != "init")


def _place_of(name: str, needs: Sequence[_Need]) -> int:
    return [each.name for each in needs].index(name)


def _size_countable(spec: Json, resource: str, facts: ClusterFacts) -> None:
    """Such as GPUs, of which a max would otherwise give that many to every container."""
    least = max(facts.range_amounts(resource, MIN, CONTAINER), default=0)
    default = max(facts.range_amounts(resource, DEFAULT_LIMIT, CONTAINER), default=0)
    for container in containers_of(spec):
        amount = amount_in(container, "limits", resource)
        if amount is None:
            wanted = container["name"] == naming.MAIN and not is_accelerator(resource)
            amount = amount_in(container, "requests", resource) or (default if wanted else 0)
        _write(container, resource, _Size(max(amount, least), max(amount, least)))


def _write(container: Json, resource: str, size: _Size) -> None:
    for bound, amount in (("requests", size.request), ("limits", size.limit)):
        if amount is not None and amount != amount_in(container, bound, resource):
            # Anew, since containers can share these maps.
            resources = container.get("resources") or {}
            quantity = {resource: f"{amount}m" if resource == CPU else str(amount)}
            container["resources"] = resources | {bound: (resources.get(bound) or {}) | quantity}
