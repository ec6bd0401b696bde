"""The ledger's saved logs."""

from broker.store.job_record import JobRecord
from workers.ledger.scripts import Scripts


class LogLedger:
    """Stores the logs of ended pods, within `max_bytes` for all of them together."""

    def __init__(self, scripts: Scripts, max_bytes: int) -> None:
        self._scripts = scripts
        self._max_bytes = max_bytes

    async def save(self, job_id: str, attempt: int, rank: int, tail: str) -> None:
        await self._scripts.run(
            "log_save", id=job_id, pod=f"{attempt}:{rank}", tail=tail, max_log_bytes=self._max_bytes
        )

    async def unsaved(self, job_id: str, attempt: int, rank: int) -> JobRecord | None:
        """The job, unless this pod's log has been saved."""
        scripts = self._scripts
        if await scripts.read("HEXISTS", scripts.keys.logs(job_id), f"{attempt}:{rank}"):
            return None
        return next(iter(await scripts.read_jobs([job_id])), None)
