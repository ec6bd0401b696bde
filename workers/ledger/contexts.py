"""The ledger's records of contexts: what their leaders publish, and what operators change."""

from collections.abc import Mapping
from itertools import islice
from typing import Literal

import orjson

from workers.ledger.scripts import Scripts, as_json

_ENTRIES_AT_ONCE = 500
_JOBS_AT_ONCE = 200

Table = Literal["nodes", "hardware", "avoided"]


class ContextLedger:
    """Publishes one context's health, nodes and events, under its lease."""

    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts
        self._keys = scripts.keys

    async def set_status(self, *, ready: bool, message: str, gpus: str | None) -> None:
        await self._scripts.run(
            "context_set_status", ready="1" if ready else "", message=message, gpus=gpus
        )

    async def table(self, table: Table) -> dict[str, str]:
        key = getattr(self._keys, table)(self._scripts.context)
        return dict(await self._scripts.read("HGETALL", key))

    async def rewrite(self, table: Table, old: Mapping[str, str], new: Mapping[str, str]) -> None:
        """Sends only the difference."""
        changes = {name: text for name, text in new.items() if old.get(name) != text}
        pending = iter((changes | dict.fromkeys(old.keys() - new.keys(), "")).items())
        while page := dict(islice(pending, _ENTRIES_AT_ONCE)):
            await self._scripts.run("context_set_status", **{str(table): page})

    async def publish_event(self, event_type: str, **members: object) -> None:
        await self._scripts.run("context_event", type=event_type, members=as_json(members))


class ContextOperations:
    """Drains, resumes and forgets contexts. Any worker may do this, with or without a lease."""

    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts
        self._keys = scripts.keys

    async def set_drained(self, owner: str, context: str, drained: bool) -> bool:
        """False if there is no such context."""
        return bool(
            await self._scripts.run("context_drain", owner=owner, context=context, drained=drained)
        )

    async def requeue_jobs(self, owner: str, context: str) -> None:
        """Jobs with `infra_retries: 0` asked to run at most once, so they are left to finish."""
        read = self._scripts.read
        jobs = await self._scripts.read_jobs(await read("SMEMBERS", self._keys.active(context)))
        at_most_once = {
            spec_id
            for spec_id in {job.spec_id for job in jobs}
            if orjson.loads(await read("HGET", self._keys.specs, spec_id)).get("infra_retries") == 0
        }
        ids = [job.id for job in jobs if job.spec_id not in at_most_once]
        for start in range(0, len(ids), _JOBS_AT_ONCE):
            page = ids[start : start + _JOBS_AT_ONCE]
            await self._scripts.run("context_requeue_jobs", owner=owner, context=context, ids=page)

    async def forget(
        self, owner: str, context: str
    ) -> Literal["unknown", "served", "active", "forgotten"]:
        return await self._scripts.run("context_forget", owner=owner, context=context)  # type: ignore[no-any-return]
