"""A snapshot of the whole installation, read from Redis for each scrape of the metrics."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import orjson

from broker.model.gpu_names import ANY_GPU
from broker.model.records import TeamGpus
from broker.query.teams import GpuCounts, read_roster, read_used, read_waiting, team_rows
from broker.store.connection import Connection
from broker.store.contexts import read_contexts
from workers.ledger.scripts import Scripts

GPU_STATES = ("free", "used", "unavailable", "unknown")
# Waiting GPUs cost a step for each line, and one owner's many lines must not fail the scrape.
_MAX_COUNTING_SECONDS = 1.0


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
class TeamsSnapshot:
    """The teams' figures. Their `waiting` is unknown unless `has_waiting` is true."""

    rows: Sequence[TeamGpus]
    has_waiting: bool


@dataclass(frozen=True)
class RedisSnapshot:
    """The installation's figures. `counters` is the hash that Redis calls `tallies`."""

    jobs: Mapping[str, int]
    queue_age: float
    commands: int
    counters: Mapping[str, str]
    contexts: Mapping[str, ContextSnapshot]
    teams: TeamsSnapshot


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
    installed = {model for each in contexts.values() for model, _ in each.gpus}
    return RedisSnapshot(
        counted["jobs"],
        counted["queue_age"],
        counted["commands"],
        counted["tallies"],
        contexts,
        await _read_teams(connection, installed),
    )


async def _read_teams(connection: Connection, installed: set[str]) -> TeamsSnapshot:
    roster = await read_roster(connection)
    if not roster.teams:
        return TeamsSnapshot([], has_waiting=True)
    used = await read_used(connection)
    try:
        waiting = await asyncio.wait_for(read_waiting(connection, roster), _MAX_COUNTING_SECONDS)
    except TimeoutError:
        return TeamsSnapshot(team_rows(roster, used, Counter()), has_waiting=False)
    # A job may name any model, and each name would be a series of its own.
    known = {ANY_GPU, *installed, *roster.models, *(model for _, model in used)}
    bounded: GpuCounts = Counter()
    for (team, model), count in waiting.items():
        bounded[team, model if model in known else "other"] += count
    return TeamsSnapshot(team_rows(roster, used, bounded), has_waiting=True)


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
