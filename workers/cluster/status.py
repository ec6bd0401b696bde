"""Publishing a context's health and hardware in Redis, since clients cannot see the cluster."""

import asyncio
import time
from dataclasses import asdict
from typing import NoReturn

import orjson

from workers.cluster.cache import ClusterCache
from workers.ledger.contexts import ContextLedger
from workers.ledger.scripts import as_json
from workers.placement.inventory import inventory, node_summaries
from workers.wakeups import Wakeup

_MIN_PAUSE = 0.1
_VISIBILITY = {
    "all": "",
    "nodes": "may not list the pods or the claims of other namespaces, so free capacity is unknown",
    "nothing": "may not list nodes, so capacity is unknown",
}


class StatusPublisher:
    """Publishes the cache's health, GPUs and nodes, and stores the nodes' history."""

    def __init__(self, cache: ClusterCache, ledger: ContextLedger) -> None:
        self.wakeup = Wakeup()
        self.nodes_changed = Wakeup()
        self._cache = cache
        self._ledger = ledger
        self._described: object = None
        self._nodes: dict[str, str] = {}
        self._hardware: dict[str, dict[str, str]] = {}

    async def load(self) -> None:
        self._nodes = await self._ledger.table("nodes")
        stored = await self._ledger.table("hardware")
        for field, text in stored.items():
            self._hardware.setdefault(field.partition("/")[0], {})[field] = text
        records = {field: orjson.loads(text) for field, text in stored.items()}
        self._cache.history.load(records, time.time())

    async def run(self) -> NoReturn:
        while True:
            began = time.monotonic()
            await self._publish()
            await asyncio.sleep(min(max(_MIN_PAUSE, 20 * (time.monotonic() - began)), 3.0))
            await self.wakeup.wait(600)

    async def keep_history(self) -> NoReturn:
        """Apart from `run` and its long pauses, since a successor needs even a short state."""
        while True:
            if not self._cache.problem:
                await self._store_history()
            await asyncio.sleep(_MIN_PAUSE)
            await self.nodes_changed.wait(600)

    async def _publish(self) -> None:
        cache = self._cache
        problem, visibility = cache.problem, cache.visibility
        gpus = None
        if not problem:
            unknown = {} if visibility == "all" else {"free": None, "largest": None}
            gpus = as_json([asdict(each) | unknown for each in inventory(cache.capacity)])
            old, self._nodes = self._nodes, self._node_rows()
            await self._ledger.rewrite("nodes", old, self._nodes)
        description = (not problem, problem or _VISIBILITY[visibility], gpus)
        if description != self._described:
            self._described = description
            await self._ledger.set_status(ready=not problem, message=description[1], gpus=gpus)

    def _node_rows(self) -> dict[str, str]:
        by_node: dict[str, list[object]] = {}
        unknown = dict.fromkeys(("free", "free_cpus", "free_memory"))
        known = self._cache.visibility == "all"
        for row in node_summaries(self._cache.capacity):
            by_node.setdefault(row.node, []).append(row if known else asdict(row) | unknown)
        return {name: as_json(rows) for name, rows in by_node.items()}

    async def _store_history(self) -> None:
        history = self._cache.history
        history.expire(time.time())
        old: dict[str, str] = {}
        new: dict[str, str] = {}
        while history.changed:
            name = history.changed.pop()
            old |= self._hardware.pop(name, {})
            if records := {field: as_json(each) for field, each in history.records(name).items()}:
                self._hardware[name] = records
                new |= records
        await self._ledger.rewrite("hardware", old, new)
