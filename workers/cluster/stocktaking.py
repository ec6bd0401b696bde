"""Keeping Redis told of a context's health and hardware, which clients cannot see themselves."""

import asyncio
import time
from dataclasses import asdict
from typing import Any, NoReturn

import orjson

from workers.cluster.picture import Picture
from workers.ledger.contexts import ContextLedger
from workers.ledger.scripts import as_json
from workers.placement.inventory import inventory, node_stock
from workers.signals import Bell

_SHORTEST_PAUSE = 0.1
_LATELY_SECONDS = 24 * 3600.0
_MOST_ABSENT_NODES = 1000
_SIGHT = {
    "all": "",
    "nodes": "may not list pods in other namespaces, so free capacity is unknown",
    "nothing": "may not list nodes, so capacity is unknown",
}


class Stocktaker:
    """It also remembers nodes that have left, which for a day still count against `never`."""

    def __init__(self, picture: Picture, ledger: ContextLedger) -> None:
        self.bell = Bell()
        self.nodes_changed = True
        self.seen_lately: list[dict[str, Any]] = []
        self._picture = picture
        self._ledger = ledger
        self._described: object = None
        self._nodes: dict[str, str] = {}
        self._hardware: dict[str, str] = {}
        self._expires = float("inf")

    async def recall(self) -> None:
        self._nodes = await self._ledger.table("nodes")
        self._hardware = await self._ledger.table("hardware")
        self.seen_lately = [orjson.loads(text)["node"] for text in self._hardware.values()]

    async def run(self) -> NoReturn:
        while True:
            began = time.monotonic()
            await self._publish()
            await asyncio.sleep(min(max(_SHORTEST_PAUSE, 20 * (time.monotonic() - began)), 3.0))
            await self.bell.wait(600)

    async def _publish(self) -> None:
        picture = self._picture
        problem, sight = picture.problem, picture.sight
        gpus = None
        if not problem:
            if self.nodes_changed or time.time() > self._expires:
                await self._remember_hardware()
            unknown = {} if sight == "all" else {"free": None, "largest": None}
            gpus = as_json([asdict(each) | unknown for each in inventory(picture.capacity)])
            old, self._nodes = self._nodes, self._node_rows()
            await self._ledger.rewrite("nodes", old, self._nodes)
        description = (not problem, problem or _SIGHT[sight], gpus)
        if description != self._described:
            self._described = description
            await self._ledger.describe(ready=not problem, message=description[1], gpus=gpus)

    def _node_rows(self) -> dict[str, str]:
        by_node: dict[str, list[object]] = {}
        unknown = dict.fromkeys(("free", "free_cpus", "free_memory"))
        known = self._picture.sight == "all"
        for row in node_stock(self._picture.capacity):
            by_node.setdefault(row.node, []).append(row if known else asdict(row) | unknown)
        return {name: as_json(rows) for name, rows in by_node.items()}

    async def _remember_hardware(self) -> None:
        self.nodes_changed = False
        now, present = time.time(), self._picture.capacity.hardware()
        absent = {
            name: {"left": now} | orjson.loads(text)
            for name, text in self._hardware.items()
            if name not in present
        }
        latest = sorted(absent, key=lambda name: -absent[name]["left"])[:_MOST_ABSENT_NODES]
        kept = {n: absent[n] for n in latest if absent[n]["left"] + _LATELY_SECONDS > now}
        self._expires = min((e["left"] for e in kept.values()), default=1e18) + _LATELY_SECONDS
        entries = kept | {name: {"node": node} for name, node in present.items()}
        # Present nodes are in it too, so that one counts from the very moment that it leaves.
        self.seen_lately = [each["node"] for each in entries.values()]
        old, self._hardware = self._hardware, {name: as_json(e) for name, e in entries.items()}
        await self._ledger.rewrite("hardware", old, self._hardware)
