"""Taking bad nodes out of placement for a while, and saying so."""

import time
from collections.abc import Callable
from typing import NoReturn

import orjson

from workers.cluster.cache import ClusterCache
from workers.config.context import BadNodes
from workers.ledger.contexts import ContextLedger
from workers.ledger.scripts import as_json
from workers.placement.node_health import QuarantinedNode, Strikes
from workers.wakeups import Wakeup


class Quarantine:
    """Redis remembers it across workers. `changed` is called when the set of nodes has."""

    def __init__(
        self,
        cache: ClusterCache,
        ledger: ContextLedger,
        settings: BadNodes,
        changed: Callable[[], None],
    ) -> None:
        self._wakeup = Wakeup()
        self._cache = cache
        self._ledger = ledger
        self._strikes = Strikes(settings)
        self._changed = changed
        self._stored: dict[str, str] = {}
        self._struck: dict[str, QuarantinedNode] = {}

    async def load(self) -> None:
        self._stored = await self._ledger.table("avoided")
        known = {
            node: QuarantinedNode(*orjson.loads(text)[:2]) for node, text in self._stored.items()
        }
        self._struck = {node: each for node, each in known.items() if each.until}
        self._enforce()

    def strike(self, node: str, job_id: str, reason: str) -> None:
        if avoidance := self._strikes.add(node, job_id, reason, time.time()):
            self._struck[node] = avoidance
            self._enforce()

    def nodes_changed(self) -> None:
        """Also when the cache becomes current, which an announcement may be waiting for."""
        self._enforce()
        self._wakeup.notify()

    def _enforce(self) -> dict[str, QuarantinedNode]:
        """At once, so that no job is placed on a node while Redis is being told of it."""
        self._struck = {n: each for n, each in self._struck.items() if each.until > time.time()}
        faults = {node: QuarantinedNode(0, why) for node, why in self._cache.faults.items()}
        wanted, capacity = self._struck | faults, self._cache.capacity
        if wanted.keys() != capacity.avoided:
            for node in capacity.avoided - wanted.keys():
                capacity.allow(node)
            for node in wanted:
                capacity.avoid(node)
            self._wakeup.notify()
            self._changed()
        return wanted

    async def run(self) -> NoReturn:
        while True:
            wanted = self._enforce()
            if not self._cache.problem:
                await self._announce(wanted)
            ends = [each.until - time.time() for each in self._struck.values()]
            await self._wakeup.wait(max(min([60, *ends]), 0.01))

    async def _announce(self, wanted: dict[str, QuarantinedNode]) -> None:
        old, self._stored = (
            self._stored,
            {node: as_json(list(each)) for node, each in wanted.items()},
        )
        await self._ledger.rewrite("avoided", old, self._stored)
        for node in wanted.keys() - old.keys():
            message = f"avoiding node {node}: {wanted[node].why}"
            await self._ledger.note(
                "context.node_avoided", node=node, reason="BadNode", message=message
            )
        for node in old.keys() - wanted.keys():
            await self._ledger.note(
                "context.node_allowed", node=node, message=f"using node {node} again"
            )
