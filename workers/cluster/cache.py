"""The cluster cache: a worker's copy of a cluster's nodes and pods, as an informer keeps one."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple, Protocol

from broker.types import Json
from workers.clock import Clock
from workers.config.context import ContextConfig
from workers.manifests import naming
from workers.outcomes.pod_status import PodView, view_of
from workers.outcomes.timeouts import NodeState
from workers.placement.capacity import Capacity
from workers.placement.node_health import gpu_fault
from workers.placement.node_history import NodeHistory
from workers.placement.placing import ClusterState, Visibility
from workers.placement.topology import Topology
from workers.wakeups import Signal


class WatchState(Protocol):
    """How one watch is doing. `last_heard` is monotonic time."""

    current: bool
    forbidden: bool
    unknown: bool
    problem: str
    last_heard: float


class OwnClaim(NamedTuple):
    """A ResourceClaim of this installation's. It has the name of its pod."""

    name: str
    job_id: str
    attempt: int


class ClusterCache:
    """Holds what the watches report. It outlives leases, so a standby has nothing to list."""

    def __init__(self, config: ContextConfig, clock: Clock) -> None:
        self.watches: Mapping[str, WatchState] = {}
        """`nodes`, `own_pods` for our namespace, `other_pods`, and DRA's `slices` and `claims`."""
        self.capacity = Capacity(Topology(config.settings.topology))
        self.history = NodeHistory()
        self.pods: dict[str, PodView] = {}
        """This installation's pods, by name."""
        self.claims: dict[str, OwnClaim] = {}
        """Likewise its ResourceClaims, but for those that are being deleted."""
        self.gpu_faults: dict[str, str] = {}
        """What nodes report to be wrong with their GPUs."""

        self.pod_changed = Signal[[PodView]]()
        self.claim_added = Signal[[OwnClaim]]()
        self.nodes_changed = Signal[[]]()
        """Also when a watch stops or starts being current."""
        self.room_freed = Signal[[]]()
        self.changed = Signal[[]]()

        self._config = config
        self._clock = clock
        self._began = clock.monotonic()
        self._node_shapes = [n for each in config.settings.node_shapes for n in each.manifests()]

    @property
    def problem(self) -> str:
        """Why the cache is not current, or nothing."""
        if not (own := self.watches["own_pods"]).current:
            return f"pods in namespace {self._config.namespace}: {own.problem}"
        for name, watch in self.watches.items():
            if not (watch.current or watch.forbidden):
                return f"{name.removeprefix('other_')}: {watch.problem}"
        return ""

    @property
    def visibility(self) -> Visibility:
        if self.watches["nodes"].forbidden:
            return "nothing"
        claims_hidden = self.capacity.has_slices and self.watches["claims"].forbidden
        return "nodes" if self.watches["other_pods"].forbidden or claims_hidden else "all"

    @property
    def state(self) -> ClusterState:
        """All that placement needs."""
        return ClusterState(
            self.capacity,
            self.visibility,
            autoscaler=self._config.settings.autoscaler is not None,
            node_shapes=self._node_shapes,
            seen_lately=self.history.earlier(),
            slices_hidden=self.watches["slices"].forbidden and not self.watches["slices"].unknown,
        )

    def watch_ages(self) -> dict[str, float]:
        """The seconds since each watch that is allowed last heard from the server."""
        return {
            name: self._clock.monotonic() - max(watch.last_heard, self._began)
            for name, watch in self.watches.items()
            if not watch.forbidden
        }

    def node_state(self, name: str) -> NodeState:
        """`ready` unless the cache shows otherwise."""
        if not self.watches["nodes"].current or self.capacity.node_ready(name):
            return "ready"
        return "not ready" if self.capacity.has_node(name) else "gone"

    def is_reachable(self, pod: PodView) -> bool:
        """Whether the pod has a kubelet that can be asked."""
        return pod.node is not None and self.node_state(pod.node) == "ready"

    def on_watch_state(self) -> None:
        self._notify(nodes=True)

    def put_node(self, name: str, node: Json) -> None:
        had_fault = self.gpu_faults.pop(name, None) is not None
        if fault := gpu_fault(node):
            self.gpu_faults[name] = fault
        changed = self.capacity.put_node(node)
        if changed and (info := self.capacity.info(name)):
            created = datetime.fromisoformat(node["metadata"]["creationTimestamp"]).timestamp()
            self.history.put(info, created, self._clock.unix())
        if changed or had_fault != bool(fault):
            self._notify(nodes=True)

    def remove_node(self, name: str) -> None:
        self.capacity.remove_node(name)
        self.history.remove(name, self._clock.unix())
        self.gpu_faults.pop(name, None)
        self._notify(nodes=True)

    def put_slice(self, name: str, resource_slice: Json | None = None) -> None:
        """Without a manifest, it removes the slice."""
        changed = self.capacity.put_slice(name, resource_slice)
        for node in changed:
            if info := self.capacity.info(node):
                self.history.put(info, 0, self._clock.unix())
        self._notify(room=True, nodes=bool(changed))

    def put_claim(self, key: str, claim: Json | None = None) -> None:
        """Without a manifest, it removes the claim."""
        namespace, _, name = key.partition("/")
        if namespace == self._config.namespace:
            known = self.claims.pop(name, None)
            if own := claim and _own_claim(claim["metadata"], self._config.install):
                self.claims[name] = own
                if not known:
                    self.claim_added(own)
        self._notify(room=self.capacity.put_claim(key, claim))

    def put_other_pod(self, _: str, pod: Json) -> None:
        self._notify(room=self.capacity.put_pod(pod))

    def remove_other_pod(self, key: str) -> None:
        self._notify(room=self.capacity.remove_pod(key))

    # An attempt hears first, so that its end is recorded before its room is claimed again.

    def put_own_pod(self, key: str, pod: Json) -> None:
        if view := view_of(pod, self._config.install):
            view = self.pods[view.name] = view.after(self.pods.get(view.name))
            self.pod_changed(view)
        self.put_other_pod(key, pod)

    def remove_own_pod(self, key: str) -> None:
        if view := self.pods.pop(key.partition("/")[2], None):
            self.pod_changed(view.vanished())
        self.remove_other_pod(key)

    def set_quarantined(self, nodes: set[str]) -> None:
        """Takes just these nodes out of placement."""
        for node in self.capacity.avoided - nodes:
            self.capacity.allow(node)
        for node in nodes:
            self.capacity.avoid(node)
        self._notify(room=True)

    def _notify(self, *, room: bool = False, nodes: bool = False) -> None:
        self.changed()
        if nodes:
            self.nodes_changed()
        if room or nodes:
            self.room_freed()


def _own_claim(metadata: Json, install: str) -> OwnClaim | None:
    labels = metadata.get("labels") or {}
    attempt = labels.get(naming.ATTEMPT, "")
    if labels.get(naming.INSTALL) == install and attempt.isdecimal():
        own = OwnClaim(metadata["name"], labels.get(naming.JOB, ""), int(attempt))
        return None if metadata.get("deletionTimestamp") else own
    return None
