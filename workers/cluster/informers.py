"""The watches that keep the cluster cache current."""

import asyncio
from collections.abc import Callable, Set
from typing import Any

from broker.types import Json
from workers.cluster.cache import ClusterCache
from workers.config.context import ContextConfig
from workers.kube.api import Api, Resource
from workers.kube.watch import Watch

_LIVE = "status.phase!=Succeeded,status.phase!=Failed"


class Informers:
    """Lists and watches nodes, pods and devices, and puts what it learns into the cache."""

    def __init__(self, api: Api, config: ContextConfig, cache: ClusterCache) -> None:
        def watch(objects: Resource, mirror: _Mirror, **options: Any) -> Watch:
            def on_state() -> None:
                if made.forbidden:
                    mirror.keep_only(set())
                cache.on_watch_state()

            made = Watch(objects, mirror, on_state=on_state, **options)
            return made

        cache.watches = self._watches = {
            "nodes": watch(api.nodes(), _Mirror(cache.put_node, cache.remove_node)),
            "own_pods": watch(
                api.pods(config.namespace), _Mirror(cache.put_own_pod, cache.remove_own_pod)
            ),
            "other_pods": watch(
                api.pods(),
                _Mirror(cache.put_other_pod, cache.remove_other_pod),
                field_selector=f"metadata.namespace!={config.namespace},{_LIVE}",
            ),
            "slices": watch(
                api.resource_slices(), _Mirror(cache.put_slice, cache.put_slice), optional=True
            ),
            "claims": watch(
                api.resource_claims(), _Mirror(cache.put_claim, cache.put_claim), optional=True
            ),
        }

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for watch in self._watches.values():
                tasks.create_task(watch.run())


class _Mirror:
    """Turns a watch's lists and events into puts and drops, by `namespace/name` or name."""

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
