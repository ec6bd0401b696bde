"""Reads the status that workers publish for their contexts."""

from collections.abc import Mapping
from dataclasses import dataclass

import orjson

from broker.errors import NotFound
from broker.model.problems import suggestion
from broker.model.records import ContextStatus, GpuStock, NodeStock
from broker.store.connection import REDIS_FULL, Connection


@dataclass(frozen=True)
class ContextRecord:
    """One context's status, as Redis holds it."""

    name: str
    lease: str | None
    """The lease under which the record was written, if that still holds."""
    fields: dict[str, str]
    error: str | None
    """Why a worker cannot serve the context, as it last reported."""
    active_jobs: int

    @property
    def redis_full(self) -> bool:
        return (self.error or "").startswith(REDIS_FULL)

    @property
    def ready(self) -> bool:
        return self.lease is not None and self.fields.get("ready") == "1" and not self.redis_full

    @property
    def drained(self) -> bool:
        return "drained" in self.fields

    @property
    def public_key(self) -> str | None:
        return self.fields.get("identity")

    @property
    def message(self) -> str:
        if self.lease is not None and not self.redis_full:
            return self.fields.get("message", "")
        return self.error or "no worker is running for this context"

    def status(self) -> ContextStatus:
        return ContextStatus(
            name=self.name,
            ready=self.ready,
            message=self.message,
            namespace=self.fields.get("namespace"),
            active_jobs=self.active_jobs,
            drained=self.drained,
        )

    def gpus(self) -> list[GpuStock]:
        unknown = {} if self.ready else {"free": None, "largest": None}
        rows = orjson.loads(self.fields.get("gpus", "[]"))
        return [GpuStock.model_validate(row | unknown | {"context": self.name}) for row in rows]


async def read_contexts(connection: Connection) -> dict[str, ContextRecord]:
    keys = connection.keys
    names = sorted(await connection.one("SMEMBERS", keys.contexts))
    answers = await connection.many(
        [
            command
            for name in names
            for command in (
                ("GET", keys.lease(name)),
                ("HGETALL", keys.context(name)),
                ("GET", keys.context_error(name)),
                ("SCARD", keys.active(name)),
            )
        ],
        atomic=True,
    )
    records = {}
    for index, name in enumerate(names):
        lease, fields, error, active = answers[index * 4 : index * 4 + 4]
        current = lease if lease == fields.get("lease") else None
        records[name] = ContextRecord(name, current, fields, error, active)
    return records


def require_context(name: str, known: Mapping[str, ContextRecord]) -> ContextRecord:
    if name not in known:
        raise NotFound(f"There is no context {name!r}{suggestion(name, known) or '.'}")
    return known[name]


async def read_nodes(connection: Connection, context: ContextRecord) -> list[NodeStock]:
    unknown = {} if context.ready else {"free": None, "free_cpus": None, "free_memory": None}
    by_node = await connection.one("HGETALL", connection.keys.nodes(context.name))
    return [
        NodeStock.model_validate(row | unknown | {"context": context.name})
        for _, rows in sorted(by_node.items())
        for row in orjson.loads(rows)
    ]
