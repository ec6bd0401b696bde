"""Keeps the facts about a cluster current, by surveying it again whenever there is a cause."""

import asyncio
import time
from contextlib import suppress
from typing import NoReturn

import structlog

from broker.types import Json
from workers.cluster.survey import Survey, rule_objects, survey
from workers.config.context import ContextConfig
from workers.kube.api import Api
from workers.kube.errors import KubeError
from workers.kube.watch import Watch, WatchHandler
from workers.manifests.rules.facts import ClusterFacts
from workers.wakeups import Signal, Wakeup

MAX_FACTS_AGE = 1.0
"""The seconds for which facts are new enough to answer a user, or to reject a job."""

# Nothing announces a new webhook, or a change of the Pod Security level.
_IDLE_SECONDS = 600.0
_RETRY_SECONDS = 30.0
# A slow webhook must not hold up whoever asks.
_MAX_WAIT_SECONDS = 3.0
_MIN_PAUSE_SECONDS = 0.1

_log = structlog.get_logger()


class FactsCache:
    """Holds the latest survey. `current` stays the same object until the facts change."""

    def __init__(self, api: Api, config: ContextConfig, first: Survey) -> None:
        self.current: ClusterFacts = first.facts
        self.changed = Signal[[]]()
        self._api = api
        self._config = config
        self._latest = first
        self._tried_at = first.at
        self._wakeup = Wakeup()
        self._tried = asyncio.Condition()

    async def refresh(self, max_age: float = 0) -> ClusterFacts:
        """The facts as of at most `max_age` seconds ago, if the cluster answers soon."""
        since = time.monotonic() - max_age
        if self._tried_at < since:
            self._wakeup.notify()
            with suppress(TimeoutError):
                async with asyncio.timeout(_MAX_WAIT_SECONDS), self._tried:
                    await self._tried.wait_for(lambda: self._tried_at >= since)
        return self.current

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            for objects in rule_objects(self._api, self._config):
                handler = _Specs(objects.kind, self)
                tasks.create_task(Watch(objects, handler).run())
                if objects.kind not in self._latest.specs:
                    _log.warning(
                        "a permission is missing, so the namespace's rules are known only in part",
                        permission=f"list and watch {objects.kind.lower()}s",
                        remedy="run `broker kubeconfig` again, or upgrade the chart",
                    )
            # A standby's survey is as old as its wait.
            if time.monotonic() - self._latest.at > _RETRY_SECONDS:
                self._wakeup.notify()
            while True:
                complete = self._latest.complete and self._latest.at >= self._tried_at
                await self._wakeup.wait(_IDLE_SECONDS if complete else _RETRY_SECONDS)
                await self._survey()
                await asyncio.sleep(_MIN_PAUSE_SECONDS)

    def on_specs(self, kind: str, specs: dict[str, Json]) -> None:
        """A quota's usage changes with every pod, and is no cause."""
        if specs != self._latest.specs.get(kind):
            self._wakeup.notify()

    async def _survey(self) -> None:
        began = time.monotonic()
        try:
            self._latest = await survey(self._api, self._config, self.current)
        except KubeError as error:
            _log.warning("cannot read the namespace's rules", error=str(error))
        if self._latest.facts != self.current:
            self.current = self._latest.facts
            _log.info("the namespace's rules have changed")
            self.changed()
        self._tried_at = began
        async with self._tried:
            self._tried.notify_all()


class _Specs(WatchHandler):
    """Tells the cache what a watch shows of one kind's specs."""

    def __init__(self, kind: str, cache: FactsCache) -> None:
        self._kind = kind
        self._cache = cache
        self._specs: dict[str, Json] = {}
        self._listing = False

    def begin_list(self) -> None:
        self._specs, self._listing = {}, True

    def put(self, obj: Json, /) -> None:
        self._specs[obj["metadata"]["name"]] = obj.get("spec") or {}
        self._tell()

    def end_list(self) -> None:
        self._listing = False
        self._tell()

    def remove(self, obj: Json, /) -> None:
        self._specs.pop(obj["metadata"]["name"], None)
        self._tell()

    def _tell(self) -> None:
        if not self._listing:
            self._cache.on_specs(self._kind, self._specs)
