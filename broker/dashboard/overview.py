"""Reads the overview's parts. Their cost does not grow with the jobs that wait or have ended."""

from collections import defaultdict

from broker.model.records import STATES
from broker.query.holdings import read_holdings
from broker.query.jobs import JobReader
from broker.query.teams import read_roster
from broker.query.usage import read_gpus_over_time
from broker.store.connection import Connection
from broker.store.contexts import read_contexts, read_nodes
from broker.types import Json

_INDEXED = [state for state in STATES if state != "submitted"]
# The seconds of one step, and the number of steps.
_RANGES = {"hour": (60, 60), "day": (3600, 24), "week": (3600, 168), "month": (86400, 30)}
_MAX_SERIES = 7


async def read_overview(connection: Connection, reader: JobReader) -> Json:
    contexts = (await read_contexts(connection)).values()
    return {
        "contexts": [
            each.status().model_dump() | {"gpus": [stock.model_dump() for stock in each.gpus()]}
            for each in contexts
        ],
        "owners": await _owners(connection, reader),
        "submitted": await connection.one("HLEN", connection.keys.inbox),
    }


async def read_map(connection: Connection, reader: JobReader) -> Json:
    """The nodes that have GPUs, by context and model. Each is a row, as there can be thousands."""
    contexts = await read_contexts(connection)
    held = defaultdict[object, list[tuple[str, str, int]]](list)
    for each in await read_holdings(connection, reader, contexts):
        held[each.context, each.node, each.model].append((each.owner, each.job_id, each.gpus))
    pools = defaultdict[tuple[str, str], list[object]](list)
    for context in contexts.values():
        for node in (each for each in await read_nodes(connection, context) if each.model):
            state = node.state or ("drained" if context.drained else "")
            gpus = (node.total, 0 if context.drained else node.free)
            rest = (node.cpus, node.free_cpus, node.memory, node.free_memory)
            holders = held.get((context.name, node.node, node.model), ())
            row = (node.node, *gpus, state, *rest, node.domains, holders)
            pools[context.name, node.model or ""].append(row)
    return {
        "pools": [
            {"context": context, "model": model, "nodes": nodes}
            for (context, model), nodes in sorted(pools.items())
        ]
    }


async def read_chart(connection: Connection, over: str) -> Json:
    """The GPUs in use over time, by team, or by owner if there are no teams."""
    step, count = _RANGES.get(over, _RANGES["day"])
    start, by_owner = await read_gpus_over_time(connection, step, count)
    roster = await read_roster(connection)
    parts = defaultdict[str, list[list[float]]](list)
    for owner, means in by_owner.items():
        parts[(roster.team_of(owner) or "No team") if roster.teams else owner].append(means)
    ranked = sorted(parts.items(), key=lambda part: -sum(map(sum, part[1])))
    if len(ranked) > _MAX_SERIES:
        others = [means for _, each in ranked[_MAX_SERIES - 1 :] for means in each]
        ranked[_MAX_SERIES - 1 :] = [("All others", others)]
    series = [
        (name, [round(sum(at), 2) for at in zip(*each, strict=True)]) for name, each in ranked
    ]
    return {"start": start, "step": step, "series": series}


async def _owners(connection: Connection, reader: JobReader) -> list[Json]:
    keys = connection.keys
    names = sorted(await connection.one("SMEMBERS", keys.owners))
    held, *answers = await connection.many(
        [("HGETALL", keys.gpus_held)]
        + [("ZRANGE", keys.by_state("queued", name), 0, 0) for name in names]
        + [("ZCARD", keys.by_state(state, name)) for name in names for state in _INDEXED],
        atomic=True,
    )
    heads = await reader.stored([id for head in answers[: len(names)] for id in head])
    oldest = {
        job.owner: job.model_dump(include={"id", "queued_at", "reason", "message"})
        for job in await reader.present(heads)
        if job.state == "queued"
    }
    counts = iter(answers[len(names) :])
    return [
        {
            "name": name,
            "jobs": {state: next(counts) for state in _INDEXED},
            "gpus": int(held.get(name, 0)),
            "oldest": oldest.get(name),
        }
        for name in names
    ]
