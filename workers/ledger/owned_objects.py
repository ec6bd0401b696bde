"""Which attempts have objects beside their pods, and where their ports can be reached."""

from collections.abc import Sequence

import orjson

from broker.model.records import Endpoint
from workers.ledger.scripts import Scripts, as_json
from workers.manifests.owned_objects import Kind


class OwnedObjectLedger:
    """Records the owned objects and endpoints of one context's attempts."""

    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts

    async def recorded(self) -> dict[tuple[str, int], list[Kind]]:
        """By job and attempt."""
        scripts = self._scripts
        stored = await scripts.read("HGETALL", scripts.keys.owned_objects(scripts.context))
        return {
            (attempt.partition(":")[0], int(attempt.partition(":")[2])): orjson.loads(kinds)
            for attempt, kinds in stored.items()
        }

    async def record(self, job_id: str, attempt: int, kinds: Sequence[Kind]) -> None:
        await self._scripts.run(
            "attempt_set_objects", id=job_id, attempt=attempt, kinds=as_json(kinds)
        )

    async def forget(self, job_id: str, attempt: int) -> None:
        await self._scripts.run("attempt_set_objects", id=job_id, attempt=attempt)

    async def publish(self, job_id: str, attempt: int, endpoints: Sequence[Endpoint]) -> None:
        text = as_json([each.model_dump() for each in endpoints])
        await self._scripts.run("attempt_set_endpoints", id=job_id, attempt=attempt, endpoints=text)
