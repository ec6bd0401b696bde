"""What operators do to contexts. Any worker may do this, with or without a lease."""

from typing import Literal

import orjson

from broker.query.jobs import StoredJob
from workers.ledger.scripts import Scripts

_JOBS_AT_ONCE = 200


class OperationsLedger:
    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts
        self._keys = scripts.keys

    async def set_drained(self, owner: str, context: str, drained: bool) -> bool:
        """False if there is no such context."""
        return bool(
            await self._scripts.run("context_drain", owner=owner, context=context, drained=drained)
        )

    async def evacuate(self, owner: str, context: str) -> None:
        """Jobs with `infra_retries: 0` asked to run at most once, so they are left to finish."""
        read = self._scripts.read
        once: dict[str, bool] = {}
        ids: list[str] = []
        for job_id in await read("SMEMBERS", self._keys.active(context)):
            if fields := await read("HGETALL", self._keys.job(job_id)):
                spec = StoredJob(job_id, fields).plan["spec"]
                if spec not in once:
                    shared = orjson.loads(await read("HGET", self._keys.specs, spec))
                    once[spec] = shared.get("infra_retries") == 0
                ids += [] if once[spec] else [job_id]
        for start in range(0, len(ids), _JOBS_AT_ONCE):
            page = ids[start : start + _JOBS_AT_ONCE]
            await self._scripts.run("context_requeue_jobs", owner=owner, context=context, ids=page)

    async def forget(
        self, owner: str, context: str
    ) -> Literal["unknown", "served", "active", "forgotten"]:
        return await self._scripts.run("context_forget", owner=owner, context=context)  # type: ignore[no-any-return]
