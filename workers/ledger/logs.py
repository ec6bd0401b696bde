"""What the ledger keeps for logs: their tails, and replaced secrets that still need masking."""

from typing import NamedTuple

from broker.query.jobs import JobRecord
from workers.ledger.scripts import Scripts


class Retired(NamedTuple):
    owner: str
    microseconds: int
    """Attempts that were placed up to then may know the values."""

    def field(self) -> str:
        return f"{self.microseconds}:{self.owner}"


class LogLedger:
    def __init__(self, scripts: Scripts, most_bytes: int) -> None:
        self._scripts = scripts
        self._keys = scripts.keys
        self._most_bytes = most_bytes
        self._retired = self._keys.retired(scripts.context)

    async def save(self, job_id: str, attempt: int, rank: int, tail: str) -> None:
        await self._scripts.run(
            "log_save",
            id=job_id,
            pod=f"{attempt}:{rank}",
            tail=tail,
            max_log_bytes=self._most_bytes,
        )

    async def unsaved(self, job_id: str, attempt: int, rank: int) -> JobRecord | None:
        if await self._scripts.read("HEXISTS", self._keys.logs(job_id), f"{attempt}:{rank}"):
            return None
        fields = await self._scripts.read("HGETALL", self._keys.job(job_id))
        return JobRecord(job_id, fields) if fields else None

    async def retire(self, retired: Retired, sealed: str) -> None:
        await self._scripts.read("HSET", self._retired, retired.field(), sealed)

    async def retired(self) -> dict[Retired, str]:
        stored = await self._scripts.read("HGETALL", self._retired)
        parts = {field: field.partition(":") for field in stored}
        return {Retired(owner, int(at)): stored[field] for field, (at, _, owner) in parts.items()}

    async def forget(self, retired: Retired) -> None:
        await self._scripts.read("HDEL", self._retired, retired.field())

    async def now(self) -> float:
        return await self._scripts.now()
