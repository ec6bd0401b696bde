"""Artifacts as Redis keeps them: their records, their sizes, and their parts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from redis.client import NEVER_DECODE
from redis.exceptions import ResponseError

from broker.model.artifacts import KEPT, Artifact, artifacts_in
from workers.ledger.scripts import Scripts, as_json

# Of maxmemory. The rest is for jobs, which must never wait because of an artifact.
_MAX_MEMORY_SHARE = 0.75


@dataclass(frozen=True)
class Write:
    """One try at writing an artifact. `limits` has the most bytes for each of its counters."""

    job: str
    name: str
    kind: Literal["output", "log"]
    copy_id: str
    in_bucket: bool
    limits: Mapping[str, int]


class ArtifactLedger:
    """Notes each write before it starts, so that retention finds what a crash leaves."""

    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts
        self._keys = scripts.keys

    async def begin(self, write: Write) -> bool:
        """False if the job is gone."""
        counters = as_json(list(write.limits))
        return bool(await self._scripts.run("artifact_begin", **_named(write), counters=counters))

    async def grow(self, write: Write, part: int, size: int, *data: bytes) -> str | None:
        """Returns the counter that has no room, or `gone` if the write was dropped."""
        refusal: str | None = await self._scripts.run(
            "artifact_grow", *data, **_named(write), part=part, bytes=size, limits=write.limits
        )
        return refusal

    def abandon(self, write: Write) -> None:
        """Drops the write, ahead of any later script. A failure is left to retention."""
        answer = self._scripts.run("artifact_end", **_named(write))
        answer.add_done_callback(lambda done: done.cancelled() or done.exception())

    async def keep(self, write: Write, artifact: Artifact) -> bool:
        """Makes the artifact visible, unless the write was dropped."""
        record = artifact.model_dump_json(exclude_none=True)
        return bool(await self._scripts.run("artifact_end", **_named(write), record=record))

    async def drop(self, job_id: str, name: str) -> None:
        await self._scripts.run("artifacts_drop", id=job_id, name=name)

    async def find(self, job_id: str, name: str) -> Artifact | None:
        record = await self._scripts.read("HGET", self._keys.artifacts(job_id), KEPT + name)
        return Artifact.model_validate_json(record) if record else None

    async def of_job(self, job_id: str) -> list[Artifact]:
        return artifacts_in(await self._scripts.read("HGETALL", self._keys.artifacts(job_id)))

    async def deletions(self) -> list[str]:
        """Some of the dropped copies that may still be in the bucket."""
        return list(await self._scripts.read("ZRANGE", self._keys.artifact_deletions, 0, 99))

    async def deleted(self, copy_ids: Sequence[str]) -> None:
        await self._scripts.redis.zrem(self._keys.artifact_deletions, *copy_ids)

    async def part(self, copy_id: str, number: int) -> bytes | None:
        data: bytes | None = await self._scripts.redis.execute_command(  # type: ignore[no-untyped-call]
            "HGET", self._keys.artifact(copy_id), number, **{NEVER_DECODE: True}
        )
        return data

    async def public_keys(self) -> dict[str, str]:
        """Of all contexts."""
        read, keys = self._scripts.read, self._keys
        names = await read("SMEMBERS", keys.contexts)
        return {
            name: key
            for name in names
            if (key := await read("HGET", keys.context(name), "identity"))
        }

    async def memory_is_short(self) -> bool:
        try:
            memory = await self._scripts.redis.info("memory")
        except ResponseError:
            return False  # Some providers refuse INFO.
        return bool(0 < memory.get("maxmemory", 0) * _MAX_MEMORY_SHARE < memory["used_memory"])


def _named(write: Write) -> dict[str, object]:
    return {
        "id": write.job,
        "name": write.name,
        "kind": write.kind,
        "copy_id": write.copy_id,
        "in_bucket": write.in_bucket,
    }
