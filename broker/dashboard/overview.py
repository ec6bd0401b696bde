"""Reads contexts, nodes and owners' queues. The cost does not grow with the number of jobs."""

from broker.model.records import STATES
from broker.query.jobs import JobReader
from broker.store.connection import Connection
from broker.store.contexts import read_contexts, read_nodes
from broker.types import Json

_INDEXED = [state for state in STATES if state != "submitted"]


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


async def read_map(connection: Connection) -> Json:
    """The nodes that have GPUs, by context and model. Each is a row, as there can be thousands."""
    pools: dict[tuple[str, str], list[object]] = {}
    for context in (await read_contexts(connection)).values():
        for node in await read_nodes(connection, context):
            if node.model:
                row = (node.node, node.total, node.free, node.state)
                pools.setdefault((context.name, node.model), []).append(
                    (*row, node.cpus, node.free_cpus, node.memory, node.free_memory)
                )
    return {
        "pools": [
            {"context": context, "model": model, "nodes": nodes}
            for (context, model), nodes in sorted(pools.items())
        ]
    }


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
