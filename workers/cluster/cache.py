"""A cluster as three watches show it: its nodes, our namespace's pods, and all other live pods."""

import asyncio
import time
from collections.abc import Callable, Set
from datetime import datetime
from typing import Protocol

from broker.types import Json
from workers.config.context import ContextConfig
from workers.kube.api import Api
from workers.kube.watch import Watch
from workers.outcomes.pod_status import PodView, view_of
from workers.outcomes.timeouts import NodeState
from workers.placement.capacity import Capacity
from workers.placement.node_health import gpu_fault
from workers.placement.node_history import NodeHistory
from workers.placement.placing import Visibility


class Observer(Protocol):
    def pod_changed(self, pod: PodView) -> None: ...

    def cache_changed(self, *, more_room: bool, nodes: bool) -> None: ...


class ClusterCache:
    """It outlives leases, so that a standby takes over with nothing to list."""

    def __init__(self, api: Api, config: ContextConfig) -> None:
        self.capacity = Capacity()
        self.history = NodeHistory()
        self.pods: dict[str, PodView] = {}
        self.faults: dict[str, str] = {}
        """The GPU faults that nodes report."""
        self.observer: Observer | None = None
        self._config = config
        self._began = time.monotonic()
        self._nodes = self._watch(api, "/api/v1/nodes", self._put_node, self._drop_node)
        self._own = self._watch(api, config.path("pods"), self._put_own, self._drop_own)
        self._others = self._watch(
            api,
            "/api/v1/pods",
            self._put_other,
            self._drop_other,
            f"metadata.namespace!={config.namespace},status.phase!=Succeeded,status.phase!=Failed",
        )

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for watch in (self._nodes, self._own, self._others):
                tasks.create_task(watch.run())

    @property
    def problem(self) -> str:
        """Why the cache is not current, or nothing."""
        if not self._own.current:
            return f"pods in namespace {self._config.namespace}: {self._own.problem}"
        for name, watch in (("nodes", self._nodes), ("pods", self._others)):
            if not (watch.current or watch.forbidden):
                return f"{name}: {watch.problem}"
        return ""

    @property
    def visibility(self) -> Visibility:
        if self._nodes.forbidden:
            return "nothing"
        return "nodes" if self._others.forbidden else "all"

    def watch_ages(self) -> dict[str, float]:
        """The seconds since each watch that is allowed last heard from the server."""
        watches = {"nodes": self._nodes, "own_pods": self._own, "other_pods": self._others}
        return {
            name: time.monotonic() - max(watch.last_heard, self._began)
            for name, watch in watches.items()
            if not watch.forbidden
        }

    def node_state(self, name: str) -> NodeState:
        """`ready` unless the cache shows otherwise."""
        if not self._nodes.current or self.capacity.node_ready(name):
            return "ready"
        return "silent" if self.capacity.has_node(name) else "gone"

    def _watch(
        self,
        api: Api,
        path: str,
        put: Callable[[str, Json], None],
        drop: Callable[[str], None],
        fields: str | None = None,
    ) -> Watch:
        mirror = _Mirror(put, drop)

        def on_state() -> None:
            if watch.forbidden:
                mirror.keep_only(set())
            self._tell(more_room=True, nodes=True)

        watch = Watch(api, path, mirror, params={"fieldSelector": fields}, on_state=on_state)
        return watch

    def _put_node(self, name: str, node: Json) -> None:
        had_fault = self.faults.pop(name, None) is not None
        if fault := gpu_fault(node):
            self.faults[name] = fault
        changed = self.capacity.put_node(node)
        if changed and (info := self.capacity.info(name)):
            created = datetime.fromisoformat(node["metadata"]["creationTimestamp"]).timestamp()
            self.history.put(info, created, time.time())
        if changed or had_fault != bool(fault):
            self._tell(more_room=True, nodes=True)

    def _drop_node(self, name: str) -> None:
        self.capacity.remove_node(name)
        self.history.remove(name, time.time())
        self.faults.pop(name, None)
        self._tell(more_room=False, nodes=True)

    def _put_other(self, _: str, pod: Json) -> None:
        self._tell(more_room=self.capacity.put_pod(pod))

    def _drop_other(self, key: str) -> None:
        self._tell(more_room=self.capacity.remove_pod(key))

    # An attempt hears first, so that its end is recorded before its room is claimed again.

    def _put_own(self, key: str, pod: Json) -> None:
        if view := view_of(pod, self._config.install):
            view = self.pods[view.name] = view.after(self.pods.get(view.name))
            if self.observer:
                self.observer.pod_changed(view)
        self._put_other(key, pod)

    def _drop_own(self, key: str) -> None:
        view = self.pods.pop(key.partition("/")[2], None)
        if view and self.observer:
            self.observer.pod_changed(view.vanished())
        self._drop_other(key)

    def _tell(self, *, more_room: bool, nodes: bool = False) -> None:
        if self.observer:
            self.observer.cache_changed(more_room=more_room, nodes=nodes)


class _Mirror:
    """FairQueue a watch's lists and events into puts and drops, by `namespace/name` or name."""

    def __init__(self, put: Callable[[str, Json], None], drop: Callable[[str], None]) -> None:
        self._put = put
        self._drop = drop
        self._known: set[str] = set()
        self._listed: set[str] | None = None

    def begin_list(self) -> None:
        self._listed = set()

    def put(self, obj: Json, /) -> None:
        key = _key(obj)
        self._known.add(key)
        if self._listed is not None:
            self._listed.add(key)
        self._put(key, obj)

    def end_list(self) -> None:
        self.keep_only(self._listed or set())
        self._listed = None

    def remove(self, obj: Json, /) -> None:
        # The last state may be the only one that tells how a pod ended.
        self.put(obj)
        self._known.remove(key := _key(obj))
        self._drop(key)

    def keep_only(self, keys: Set[str]) -> None:
        for key in self._known - keys:
            self._known.remove(key)
            self._drop(key)


def _key(obj: Json) -> str:
    metadata = obj["metadata"]
    name: str = metadata["name"]
    return f"{metadata['namespace']}/{name}" if "namespace" in metadata else name
