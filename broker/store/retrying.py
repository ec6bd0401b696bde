"""The jobs that retry ended ones."""

from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from broker.errors import Refused
from broker.model.batches import whole_job
from broker.model.dependencies import Named, Names
from broker.model.identity import keyed_id
from broker.model.records import END_STATES
from broker.store.connection import Connection
from broker.store.jobs import JobReader

_Spec = dict[str, Any]

_PAGE = 500


def retries_of(specs: Mapping[str, _Spec], owner: str) -> dict[str, _Spec]:
    """By the originals' ids. Jobs that are retried together keep their order among themselves.

    A key names the original, so a job has one retry however often that is asked for.
    """
    names = Names(
        Named(job_id, spec["name"], spec.get("params", {}))
        for job_id, spec in specs.items()
        if "name" in spec
    )
    retries = {}
    for job_id, spec in specs.items():
        retries[job_id] = retry = spec | {"key": f"retry:{job_id}"}
        earlier = [
            other
            for entry in retry.pop("after", ())
            for other in (
                [entry] if entry in specs else names.matching(entry, spec.get("params", {}))
            )
        ]
        if earlier:
            retry["after"] = [_retry_id(owner, other, specs[other]) for other in earlier]
    return retries


def _retry_id(owner: str, job_id: str, spec: _Spec) -> str:
    return keyed_id(owner, f"retry:{job_id}", spec.get("params", {}))


class Retries:
    def __init__(self, connection: Connection, reader: JobReader, owner: str) -> None:
        self._connection = connection
        self._reader = reader
        self._owner = owner
        # What a sweep shares is read, and held in memory, once.
        self._shared: dict[str, _Spec] = {}

    async def of(self, ids: Sequence[str]) -> list[_Spec]:
        specs: dict[str, _Spec] = {}
        for start in range(0, len(ids), _PAGE):
            specs |= await self._specs(ids[start : start + _PAGE])
        retries = retries_of(specs, self._owner)
        for job_id in [job_id for job_id, spec in specs.items() if "after" in spec]:
            # An earlier request may have retried it in other company, and so with another `after`.
            retry_id = _retry_id(self._owner, job_id, specs[job_id])
            if await self._reader.read([retry_id]):
                earlier = (await self._reader.details(retry_id)).spec
                retries[job_id]["after"] = earlier.get("after", ())
        return [retries[job_id] for job_id in ids]

    async def _specs(self, ids: Sequence[str]) -> dict[str, _Spec]:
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
        return {
            job.id: whole_job(self._shared[job.plan["spec"]], job.about | job.plan)
            for job in ended.values()
        }
