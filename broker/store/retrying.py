"""The jobs that retry ended ones."""

from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from broker.errors import Refused
from broker.model.batches import whole_job
from broker.model.records import END_STATES
from broker.store.connection import Connection
from broker.store.jobs import JobReader


def retry_of(job_id: str, spec: Mapping[str, Any]) -> dict[str, Any]:
    """Its key names the original, so a job has one retry however often that is asked for."""
    return {name: spec[name] for name in spec if name != "after"} | {"key": f"retry:{job_id}"}


class Retries:
    def __init__(self, connection: Connection, reader: JobReader) -> None:
        self._connection = connection
        self._reader = reader
        # What a sweep shares is read, and held in memory, once.
        self._shared: dict[str, dict[str, Any]] = {}

    async def of(self, ids: Sequence[str]) -> list[dict[str, Any]]:
        ended = {job.id: job for job in await self._reader.stored(ids) if job.state in END_STATES}
        if others := [job_id for job_id in ids if job_id not in ended]:
            [job] = await self._reader.require(others[:1])
            raise Refused(f"Job {job.id} has not ended: it is {job.state}. Nothing was retried.")
        for name in {job.plan["spec"] for job in ended.values()} - self._shared.keys():
            text = await self._connection.one("HGET", self._connection.keys.specs, name)
            if text is None:
                raise Refused("A job's spec is no longer retained. Nothing was retried.")
            self._shared[name] = orjson.loads(text)
        for each in ended.values():
            if names := self._shared[each.plan["spec"]].get("secret_envs"):
                options = " ".join(f"--secret {name}" for name in names)
                raise Refused(
                    f"Job {each.id} had secret values for its submission only, and they are not "
                    f"kept. Submit it again with {options}. Nothing was retried."
                )
        return [
            retry_of(job.id, whole_job(self._shared[job.plan["spec"]], job.about | job.plan))
            for job in map(ended.__getitem__, ids)
        ]
