"""Reads artifacts: straight from Redis, or through a worker if they are in a bucket."""

from collections.abc import AsyncGenerator

from redis.client import NEVER_DECODE

from broker.errors import NotFound
from broker.model.artifacts import KEPT, Artifact, artifacts_in
from broker.model.readers import open_as
from broker.model.uploads import open_part
from broker.remote.dialer import Dialer, result_of
from broker.store.connection import Connection
from broker.store.signing_key import KeyFile
from broker.tunnel.stream import Kind


class ArtifactReader:
    """Reads jobs' artifacts as one owner."""

    def __init__(
        self, connection: Connection, dialer: Dialer, owner: str, key_file: KeyFile
    ) -> None:
        self._connection = connection
        self._dialer = dialer
        self._owner = owner
        self._key_file = key_file

    async def of_job(self, job_id: str) -> list[Artifact]:
        key = self._connection.keys.artifacts(job_id)
        return artifacts_in(await self._connection.one("HGETALL", key))

    async def find(self, job_id: str, name: str) -> Artifact | None:
        key = self._connection.keys.artifacts(job_id)
        record = await self._connection.one("HGET", key, KEPT + name)
        return Artifact.model_validate_json(record) if record else None

    async def read(self, artifact: Artifact) -> AsyncGenerator[bytes, None]:
        """It raises rather than end early."""
        if artifact.in_bucket:
            async with self._dialer.download(artifact) as tunnel:
                while (message := await tunnel.receive()).kind != Kind.END:
                    yield message.payload
            result_of(message)
            return
        key = open_as(artifact.readers_key, self._owner, self._key_file.read())
        for number in range(artifact.parts):
            if (part := await self._part(artifact, number)) is None:
                raise NotFound(f"That output or log of job {artifact.job} is no longer kept.")
            yield open_part(part, number, key)

    async def _part(self, artifact: Artifact, number: int) -> bytes | None:
        connection = self._connection
        command = ("HGET", connection.keys.artifact(artifact.copy_id), number)
        part: bytes | None = await connection.call(
            lambda: connection.redis.execute_command(*command, **{NEVER_DECODE: True})  # type: ignore[no-untyped-call]
        )
        return part
