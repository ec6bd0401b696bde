"""What Redis says of the whole installation. It is read only for a scrape."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import orjson

from broker.store.connection import Connection
from broker.store.contexts import read_contexts
from workers.ledger.scripts import Scripts

GPU_STATES = ("free", "used", "unavailable", "unknown")


@dataclass(frozen=True)
class ContextReadings:
    """`gpus` is by model and state."""

    ready: bool
    drained: bool
    attempts: int
    gpus: Mapping[tuple[str, str], int]
    commands: int
    tallies: Mapping[str, str]


@dataclass(frozen=True)
class Readings:
    jobs: Mapping[str, int]
    queue_age: float
    commands: int
    tallies: Mapping[str, str]
    contexts: Mapping[str, ContextReadings]


async def take_readings(connection: Connection) -> Readings:
    keys = connection.keys
    records = await read_contexts(connection)
    nodes = await connection.many(("HVALS", keys.nodes(name)) for name in records)
    counted = orjson.loads(await Scripts(connection.redis, keys.prefix).run("metrics_read"))
    contexts = {
        name: ContextReadings(
            record.ready,
            record.drained,
            record.active_jobs,
            _gpus(rows, record.ready),
            **counted["contexts"][name],
        )
        for (name, record), rows in zip(records.items(), nodes, strict=True)
        if name in counted["contexts"]
    }
    return Readings(**counted | {"contexts": contexts})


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
