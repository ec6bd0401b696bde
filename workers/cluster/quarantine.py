"""Taking bad nodes out of placement for a while, and saying so."""

from collections.abc import Mapping
from typing import NoReturn

import orjson

from broker.model.reasons import Reason
from workers.clock import Clock
from workers.cluster.cache import ClusterCache
from workers.config.context import BadNodes
from workers.ledger.contexts import ContextLedger
from workers.ledger.scripts import as_json
from workers.placement.node_health import QuarantinedNode, Strikes
from workers.wakeups import Wakeup


class Quarantine:
    """Keeps all jobs off nodes that fail several, or report a GPU fault. Redis remembers them."""

    def __init__(
        self, cache: ClusterCache, ledger: ContextLedger, settings: BadNodes, clock: Clock
    ) -> None:
        self._wakeup = Wakeup()
        self._cache = cache
        self._ledger = ledger
        self._strikes = Strikes(settings)
        self._now = clock.unix
        self._stored: dict[str, str] = {}
        self._struck: dict[str, QuarantinedNode] = {}

    async def load(self) -> None:
        self._stored = await self._ledger.table("avoided")
        known = {
            node: QuarantinedNode(*orjson.loads(text)[:2]) for node, text in self._stored.items()
        }
        self._struck = {node: each for node, each in known.items() if each.until}
        self._enforce()

    def strike(self, job_id: str, reasons: Mapping[str, str]) -> None:
        """Counts a job's interruption against these nodes, each given with the reason."""
        for node, reason in reasons.items():
            if entry := self._strikes.add(node, job_id, reason, self._now()):
                self._struck[node] = entry
                self._enforce()

    def on_nodes_changed(self) -> None:
        """Also when the cache becomes current, which an announcement may be waiting for."""
        self._enforce()
        self._wakeup.notify()

    def _enforce(self) -> dict[str, QuarantinedNode]:
        """At once, so that no job is placed on a node while Redis is being told of it."""
        self._struck = {n: each for n, each in self._struck.items() if each.until > self._now()}
        faults = {node: QuarantinedNode(0, why) for node, why in self._cache.gpu_faults.items()}
        wanted, capacity = self._struck | faults, self._cache.capacity
        if wanted.keys() != capacity.avoided:
            self._cache.set_quarantined(set(wanted))
            self._wakeup.notify()
        return wanted

    async def run(self) -> NoReturn:
        while True:
            wanted = self._enforce()
            if not self._cache.problem:
                await self._announce(wanted)
            ends = [each.until - self._now() for each in self._struck.values()]
            await self._wakeup.wait(max(min([60, *ends]), 0.01))

    async def _announce(self, wanted: dict[str, QuarantinedNode]) -> None:
        old, self._stored = (
            self._stored,
            {node: as_json(list(each)) for node, each in wanted.items()},
        )
        await self._ledger.rewrite("avoided", old, self._stored)
        for node in wanted.keys() - old.keys():
            message = f"avoiding node {node}: {wanted[node].why}"
            await self._ledger.publish_event(
                "context.node_avoided", node=node, reason=Reason.BAD_NODE, message=message
            )
        for node in old.keys() - wanted.keys():
            await self._ledger.publish_event(
                "context.node_allowed", node=node, message=f"using node {node} again"
            )
