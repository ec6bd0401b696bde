"""Reads the tails that workers save of ended pods' logs."""

import asyncio

from broker.errors import NotFound
from broker.model.logs import Tail
from broker.query.jobs import JobReader
from broker.store.connection import Connection
from broker.store.job_record import AttemptRecord, JobRecord
from broker.store.signing_key import KeyFile

# An attempt's end is recorded first, so that a slow kubelet holds up no launch.
_SAVING_SECONDS = 10.0


class TailReader:
    """Reads saved tails as one owner, and waits briefly for one that is being saved."""

    def __init__(
        self, connection: Connection, reader: JobReader, owner: str, key_file: KeyFile
    ) -> None:
        self._connection = connection
        self._reader = reader
        self._owner = owner
        self._key_file = key_file

    async def attempt(self, job_id: str, number: int) -> AttemptRecord:
        for job in await self._reader.stored([job_id]):
            for record in job.attempts:
                if record.attempt == number:
                    return record
        raise NotFound(f"Job {job_id} has no attempt {number}.")

    async def read(self, job_id: str, attempt: AttemptRecord, rank: int) -> Tail:
        """`attempt` is the record of one that has ended."""
        if rank not in attempt.logged:
            why = "was given up" if attempt.outcome == "abandoned" else "ran nothing"
            return Tail(problem=f"There is no log: the attempt {why}.")
        read = ("HGET", self._connection.keys.logs(job_id), f"{attempt.attempt}:{rank}")
        backoff = 0.01
        all_saved = False
        while True:
            stored, (now, _) = await self._connection.many([read, ("TIME",)])
            if stored:
                return Tail.read(stored, self._owner, self._key_file.read())
            if all_saved:
                return Tail(problem="The log is no longer kept: retention has removed it.")
            # It may have come just now, so it is looked for once more.
            if all_saved := all(map(_has_saved_all, await self._reader.stored([job_id]))):
                continue
            if now > (attempt.ended_at or 0) + _SAVING_SECONDS:
                return Tail(problem="No worker has saved the log yet, or it is no longer kept.")
            await asyncio.sleep(backoff)
            backoff = min(backoff * 2, 0.5)


def _has_saved_all(job: JobRecord) -> bool:
    return job.saved_logs >= sum(len(each.logged) for each in job.attempts)
