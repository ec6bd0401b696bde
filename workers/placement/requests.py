"""What a pod takes from its node, by kube-scheduler's arithmetic.

Amounts are whole numbers: thousandths for CPU, units for everything else.
"""

import math
from collections.abc import Mapping
from functools import lru_cache

from broker.model.quantities import parse_quantity
from broker.types import Json

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"

Requests = tuple[tuple[str, int], ...]


def amounts_of(quantities: Json | None) -> dict[str, int]:
    """A node's `capacity` or `allocatable`."""
    return _rounded(_thousandths(quantities))


def requests_of(spec: Json, status: Json | None = None) -> Requests:
    """The pod's effective requests, its place in the node's pod count included."""
    granted = _granted(status or {})
    total: dict[str, int] = {}
    for container in spec.get("containers") or ():
        _add(total, _container(container, granted))

    # A sidecar runs beside all that starts after it; other init containers run one at a time.
    sidecars: dict[str, int] = {}
    start_up: dict[str, int] = {}
    for container in spec.get("initContainers") or ():
        asked = _container(container, granted)
        if container.get("restartPolicy") == "Always":
            _add(sidecars, asked)
        else:
            _add(asked, sidecars)
            _raise_to(start_up, asked)
    _add(total, sidecars)
    _raise_to(total, start_up)

    if pod_level := spec.get("resources"):
        limits = _thousandths(pod_level.get("limits"))
        total = limits | total | _thousandths(pod_level.get("requests"))
    _add(total, _thousandths(spec.get("overhead")))
    return _shared(_rounded(total) | {PODS: 1})


def plus(requests: Requests, resource: str, amount: int) -> Requests:
    total = dict(requests)
    _add(total, {resource: amount})
    return _shared(total)


def _container(container: Json, granted: Mapping[str, Json]) -> dict[str, int]:
    resources = container.get("resources") or {}
    # The API server copies a limit to a missing request.
    asked = _thousandths(resources.get("limits")) | _thousandths(resources.get("requests"))
    _raise_to(asked, _thousandths(granted.get(container.get("name", ""))))
    return asked


def _granted(status: Json) -> dict[str, Json]:
    """What containers hold now, which is more than they ask for while they shrink in place."""
    return {
        container.get("name", ""): requests
        for kind in ("containerStatuses", "initContainerStatuses")
        for container in status.get(kind) or ()
        if (requests := (container.get("resources") or {}).get("requests"))
    }


def _thousandths(quantities: Json | None) -> dict[str, int]:
    return {name: _parse(str(text)) for name, text in quantities.items()} if quantities else {}


@lru_cache(maxsize=4096)
def _parse(text: str) -> int:
    return math.ceil(parse_quantity(text) * 1000)


def _rounded(thousandths: Mapping[str, int]) -> dict[str, int]:
    return {name: n if name == CPU else -(-n // 1000) for name, n in thousandths.items()}


def _add(total: dict[str, int], more: Mapping[str, int]) -> None:
    for name, amount in more.items():
        total[name] = total.get(name, 0) + amount


def _raise_to(total: dict[str, int], floor: Mapping[str, int]) -> None:
    for name, amount in floor.items():
        total[name] = max(total.get(name, 0), amount)


def _shared(amounts: Mapping[str, int]) -> Requests:
    # The scheduler ignores a request of zero, even on a node that is overbooked.
    return _one_copy(tuple(sorted(item for item in amounts.items() if item[1] > 0)))


@lru_cache(maxsize=4096)
def _one_copy(requests: Requests) -> Requests:
    """Pods are many and their sizes few, so equal requests share one object."""
    return requests
