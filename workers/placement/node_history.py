"""What a cluster's nodes were like lately, so that a passing state does not reject a job.

Operators take labels off and put taints on for a minute, and nodes leave and come back. So each
earlier version of a node counts against `never` for a day.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from broker.model import gpu_names
from broker.model.identity import digest
from broker.types import Json
from workers.placement.nodes import NodeInfo
from workers.placement.requirements import PodRequirements

REMEMBERED_SECONDS = 24 * 3600.0
START_UP_SECONDS = 600.0
"""How long a new node's taints and missing labels are taken for part of its start-up."""
MAX_EARLIER_VERSIONS = 4
MAX_ABSENT_NODES = 1000


@dataclass(frozen=True)
class _Version:
    manifest: Json
    since: float
    left: float


class NodeHistory:
    """The earlier versions of each node. Times are Unix seconds that are passed in."""

    def __init__(self) -> None:
        self.changed: set[str] = set()
        """The nodes whose `records` have changed since the caller last cleared this."""
        self._present: dict[str, tuple[NodeInfo, float]] = {}
        self._earlier: dict[str, list[_Version]] = {}
        self._joined: dict[str, float] = {}
        self._manifests: list[Json] | None = None

    def put(self, info: NodeInfo, created: float, now: float) -> None:
        name = info.name
        self.remove(name, now)
        self._present[name] = (info, now)
        self._keep(name, self._earlier.get(name, []))
        if created > now - START_UP_SECONDS:
            # Kubernetes rounds the time down to a second.
            self._joined.setdefault(name, min(now, created + 1))

    def remove(self, name: str, now: float) -> None:
        if present := self._present.pop(name, None):
            version = _Version(present[0].manifest(), present[1], now)
            self._keep(name, [version, *self._earlier.get(name, ())], trim=False)

    def earlier(self) -> list[Json]:
        """The versions that are no longer there. Several may have the same name."""
        if self._manifests is None:
            self._manifests = [each.manifest for node in self._earlier.values() for each in node]
        return self._manifests

    def expire(self, now: float) -> None:
        absent = sorted(
            self._earlier.keys() - self._present.keys(),
            key=lambda name: -max(each.left for each in self._earlier[name]),
        )
        for name in absent[MAX_ABSENT_NODES:]:
            self._keep(name, [])
        for name, versions in list(self._earlier.items()):
            if any(each.left + REMEMBERED_SECONDS <= now for each in versions):
                self._keep(name, [v for v in versions if v.left + REMEMBERED_SECONDS > now])
        self._joined = {n: at for n, at in self._joined.items() if at + START_UP_SECONDS > now}

    def may_fit_once_started(
        self, requirements: PodRequirements, count: int, queued: float, now: float
    ) -> bool:
        """Whether a job that fits nowhere might fit once the new nodes have started up."""
        new = {
            name: self._present[name][0]
            for name, joined in self._joined.items()
            if joined + START_UP_SECONDS > now and name in self._present
        }
        if not new:
            return False
        # The job was waiting for the cluster's first nodes, which do not yet say what they have.
        first = len(new) == len(self._present) and all(self._joined[n] > queued for n in new)
        if first and any(not info.offers for info in new.values()):
            return True
        pods = Counter[str | None]()
        for name, (info, _) in self._present.items():
            pods += (_started(info, requirements) if name in new else info).pods_by_model(
                requirements
            )
        return max(pods.values(), default=0) >= count

    def records(self, name: str) -> dict[str, dict[str, Any]]:
        """What to store of one node. Each field is its name, or that, a slash and more."""
        records: dict[str, dict[str, Any]] = {
            f"{name}/{digest(v.manifest)}": {"node": v.manifest, "since": v.since, "left": v.left}
            for v in self._earlier.get(name, ())
        }
        if present := self._present.get(name):
            records[name] = {"node": present[0].manifest(), "since": present[1]}
        return records

    def load(self, records: Mapping[str, Mapping[str, Any]], now: float) -> None:
        """Adds what an earlier worker stored."""
        for field, record in records.items():
            name, left = field.partition("/")[0], record.get("left", now)
            version = _Version(record["node"], record.get("since", 0), left)
            self._keep(name, [*self._earlier.get(name, ()), version])
        self.changed.update(self._present)

    def _keep(self, name: str, versions: list[_Version], *, trim: bool = True) -> None:
        present = self._present[name][0].manifest() if versions and name in self._present else None
        kept: list[_Version] = []
        # Those that lasted longest, since an upgrade passes through many short states.
        for version in sorted(versions, key=lambda each: each.since - each.left):
            if present and _covers(present, version.manifest):
                continue
            twin = next((n for n, v in enumerate(kept) if v.manifest == version.manifest), None)
            if twin is None:
                kept.append(version)
            elif version.left > kept[twin].left:
                later = version.left - kept[twin].left
                kept[twin] = replace(version, since=kept[twin].since + later)
        self._earlier[name] = kept[:MAX_EARLIER_VERSIONS] if trim else kept
        if not kept:
            del self._earlier[name]
        self.changed.add(name)
        self._manifests = None


def _covers(new: Json, old: Json) -> bool:
    """Whether the new version has all that the old one had, and no further taint."""
    now, before = NodeInfo.of(new), NodeInfo.of(old)
    return (
        now.labels.items() >= before.labels.items()
        and set(now.taints) <= set(before.taints)
        and all(now.size.get(resource, 0) >= amount for resource, amount in before.size.items())
        and all(each in now.offers or each.model == gpu_names.ANY_GPU for each in before.offers)
    )


def _started(info: NodeInfo, requirements: PodRequirements) -> NodeInfo:
    """The best that a new node may turn out: untainted, and its unnamed GPUs the wanted ones."""
    wanted = requirements.accelerator.model if requirements.accelerator else None
    offers = tuple(
        each._replace(model=wanted) if wanted and each.model == gpu_names.ANY_GPU else each
        for each in info.offers
    )
    return replace(info, taints=(), offers=offers)
