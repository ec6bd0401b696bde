"""A snapshot of the whole installation, read from Redis for each scrape of the metrics."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import orjson

from broker.store.connection import Connection
from broker.store.contexts import read_contexts
from workers.ledger.scripts import Scripts

GPU_STATES = ("free", "used", "unavailable", "unknown")


@dataclass(frozen=True)
class ContextSnapshot:
    """One context's figures. `gpus` is by model and state, and `commands` is its backlog."""

    ready: bool
    drained: bool
    attempts: int
    gpus: Mapping[tuple[str, str], int]
    commands: int
    counters: Mapping[str, str]


@dataclass(frozen=True)
class RedisSnapshot:
    """The installation's figures. `counters` is the hash that Redis calls `tallies`."""

    jobs: Mapping[str, int]
    queue_age: float
    commands: int
    counters: Mapping[str, str]
    contexts: Mapping[str, ContextSnapshot]


async def read_snapshot(connection: Connection) -> RedisSnapshot:
    keys = connection.keys
    records = await read_contexts(connection)
    nodes = await connection.many(("HVALS", keys.nodes(name)) for name in records)
    counted = orjson.loads(await Scripts(connection.redis, keys.prefix).run("metrics_read"))
    contexts = {
        name: ContextSnapshot(
            record.ready,
            record.drained,
            record.active_jobs,
            _gpus(rows, record.ready),
            own["commands"],
            own["tallies"],
        )
        for (name, record), rows in zip(records.items(), nodes, strict=True)
        if (own := counted["contexts"].get(name))
    }
    return RedisSnapshot(
        counted["jobs"], counted["queue_age"], counted["commands"], counted["tallies"], contexts
    )


def _gpus(nodes: Iterable[str], current: bool) -> dict[tuple[str, str], int]:
    gpus: Counter[tuple[str, str]] = Counter()
    for row in (row for text in nodes for row in orjson.loads(text) if row["model"]):
        model, total, free = row["model"], row["total"], row["free"]
        if current and row["state"]:
            gpus[model, "unavailable"] += total
        elif current and free is not None:
            gpus[model, "free"] += free
            gpus[model, "used"] += total - free
        else:
            gpus[model, "unknown"] += total
    models = sorted({model for model, _ in gpus})
    return {(model, state): gpus[model, state] for model in models for state in GPU_STATES}
