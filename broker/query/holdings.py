"""Reads the GPUs that active jobs hold, and those that any job asks for."""

from collections.abc import Iterable, Sequence

from broker.model.records import JobDetails
from broker.query.holders import Holder, Holding, holders_of, requests_of, would_do
from broker.query.jobs import JobReader
from broker.store.connection import Connection
from broker.store.job_record import JobRecord

_PAGE = 1000


async def read_holdings(
    connection: Connection, reader: JobReader, contexts: Iterable[str]
) -> list[Holding]:
    active = await connection.many(("SMEMBERS", connection.keys.active(name)) for name in contexts)
    ids = sorted({job_id for members in active for job_id in members})
    holdings: list[Holding] = []
    for start in range(0, len(ids), _PAGE):
        for job in await reader.stored(ids[start : start + _PAGE]):
            holdings += _holdings(job) if job.active else ()
    return holdings


async def holders_in_the_way(
    connection: Connection, reader: JobReader, job: JobDetails
) -> list[Holder]:
    """Who has the GPUs that a waiting job could use."""
    if not (requests := requests_of(job.spec)):
        return []
    contexts = [each.context for each in job.obstacles if each.fit == "later"]
    holdings = await read_holdings(connection, reader, contexts)
    models = {model for model in {each.model for each in holdings} if would_do(model, requests)}
    return holders_of(each for each in holdings if each.model in models)


async def read_gpus(reader: JobReader, jobs: Sequence[JobRecord]) -> dict[str, str]:
    """By id, such as `2xL4:4`: what a job's latest attempt had, or else what it asks for first."""
    shapes, found = await reader.shapes(jobs), {}
    for job in jobs:
        shape = shapes[job.spec_id].get("spec", {})
        asked = requests_of(shape)
        gpus = "".join(asked[:1]) + ("|..." if len(asked) > 1 else "")
        if job.attempt and job.state != "queued":
            gpus = job.attempts[-1].accelerators or ""
        nodes = shape.get("num_nodes", 1)
        found[job.id] = f"{nodes}x{gpus}" if gpus and nodes > 1 else gpus
    return found


def _holdings(job: JobRecord) -> list[Holding]:
    placed = job.placement
    nodes: Sequence[str | None] = placed.nodes or [None] * len(placed.devices)
    return [
        Holding(placed.context, node, device["model"], device["count"], job.owner, job.id)
        for node, device in zip(nodes, placed.devices, strict=False)
        if device
    ]
