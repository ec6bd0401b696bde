"""Writing, reading and deleting the artifacts of jobs."""

import asyncio
import secrets
import zlib
from base64 import b64decode
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from contextlib import aclosing
from typing import Literal

from nacl.exceptions import CryptoError
from nacl.public import PrivateKey, SealedBox
from redis.exceptions import OutOfMemoryError

from broker.errors import InvalidInput
from broker.model.artifacts import Artifact, PackedOutput
from broker.model.readers import Readers, for_readers
from broker.model.sealing import public_key_of
from broker.model.uploads import PART_BYTES, encrypt_part, open_part, seal_key
from workers.artifacts.bucket import bucket_of
from workers.artifacts.errors import ArtifactError, TooLarge
from workers.config.settings import Settings
from workers.ledger.artifacts import ArtifactLedger, Write
from workers.ledger.scripts import Scripts

_SAMPLE_BYTES = 8192
_PARTS_BETWEEN_LOOKS = 8
_SHORT_OF_MEMORY = "Redis is short of memory"
_GONE = "the job was deleted, or another worker took over"


class ArtifactStore:
    """The artifacts that one context's worker writes and reads. It checks nobody's rights.

    Only a few parts are in memory at once, whatever an artifact's size.
    """

    def __init__(self, scripts: Scripts, settings: Settings, private_key: str) -> None:
        self._ledger = ArtifactLedger(scripts)
        self._context = scripts.context
        self._settings = settings.artifacts
        self._bucket = bucket_of(settings.artifacts)
        self._max_log_bytes = settings.retention.max_log_bytes
        self._private_key = private_key

    async def write(
        self,
        job_id: str,
        owner: str,
        name: str,
        chunks: AsyncIterable[bytes],
        readers: Readers,
        output: PackedOutput | None = None,
    ) -> Artifact:
        """Keeps the bytes, in place of any artifact of that name once all of them are stored.

        Raises `ArtifactError`, or what `chunks` raises, and then leaves things as they were.
        """
        copy_id, key = f"{job_id}/{secrets.token_hex(8)}", secrets.token_bytes(32)
        limits = self._output_limits(job_id, owner) if output else self._log_limits()
        kind: Literal["output", "log"] = "output" if output else "log"
        write = Write(job_id, name, kind, copy_id, self._bucket is not None, limits)
        parts = _Parts(chunks, key)
        try:
            if not await self._ledger.begin(write):
                raise ArtifactError(_GONE)
            async with aclosing(parts.encrypted()) as encrypted:
                if self._bucket:
                    await self._bucket.write(copy_id, self._counted(write, encrypted))
                else:
                    await self._to_redis(write, encrypted)
            contexts = await self._ledger.public_keys()
            contexts[self._context] = public_key_of(self._private_key)
            artifact = Artifact(
                job=job_id,
                name=name,
                owner=owner,
                output=output,
                size=parts.size,
                parts=parts.count,
                copy_id=copy_id,
                in_bucket=write.in_bucket,
                keys={context: seal_key(key, theirs) for context, theirs in contexts.items()},
                readers_key=for_readers(key, *readers),
            )
        except BaseException as error:
            # Not awaited, since this task may be cancelled. Retention does it otherwise.
            self._ledger.abandon(write)
            if isinstance(error, OutOfMemoryError):
                raise TooLarge(_SHORT_OF_MEMORY) from None
            raise
        if not await self._ledger.keep(write, artifact):
            raise ArtifactError(_GONE)
        return artifact

    async def find(self, job_id: str, name: str) -> Artifact | None:
        return await self._ledger.find(job_id, name)

    async def of_job(self, job_id: str) -> list[Artifact]:
        return await self._ledger.of_job(job_id)

    async def read(self, artifact: Artifact) -> AsyncGenerator[bytes, None]:
        """Its bytes, in parts. Raises `ArtifactError` rather than end early."""
        try:
            box = SealedBox(PrivateKey(b64decode(self._private_key)))
            key = box.decrypt(b64decode(artifact.keys[self._context]))
        except (KeyError, CryptoError):
            raise ArtifactError(f"it was not encrypted for the context {self._context}") from None
        async with aclosing(self._encrypted_parts(artifact)) as parts:
            for number in range(artifact.parts):
                try:
                    plain = await asyncio.to_thread(open_part, await anext(parts), number, key)
                except InvalidInput as error:
                    raise ArtifactError(str(error)) from None
                yield plain

    async def delete(self, artifact: Artifact) -> None:
        await self._ledger.drop(artifact.job, artifact.name)

    def _output_limits(self, job_id: str, owner: str) -> dict[str, int]:
        settings = self._settings
        in_redis = {f"owner:{owner}": settings.max_owner_bytes, "outputs": settings.max_bytes}
        return {f"job:{job_id}": settings.job_limit} | ({} if self._bucket else in_redis)

    def _log_limits(self) -> dict[str, int]:
        return {} if self._bucket else {"logs": self._max_log_bytes}

    async def _encrypted_parts(self, artifact: Artifact) -> AsyncGenerator[bytes, None]:
        if not artifact.in_bucket:
            for number in range(artifact.parts):
                if (part := await self._ledger.part(artifact.copy_id, number)) is None:
                    raise ArtifactError("it is no longer kept")
                yield part
        elif self._bucket:
            async for part in self._bucket.read(artifact.copy_id, artifact.parts):
                yield part
        else:
            raise ArtifactError("it is in a bucket, and this worker's config has no artifacts.url")

    async def _to_redis(self, write: Write, parts: AsyncIterator[tuple[int, bytes]]) -> None:
        async for number, part in parts:
            if number % _PARTS_BETWEEN_LOOKS == 0 and await self._ledger.memory_is_short():
                raise TooLarge(_SHORT_OF_MEMORY)
            await self._grow(write, number, len(part), part)

    async def _counted(
        self, write: Write, parts: AsyncIterator[tuple[int, bytes]]
    ) -> AsyncIterator[bytes]:
        async for number, part in parts:
            await self._grow(write, number, len(part))
            yield part

    async def _grow(self, write: Write, number: int, size: int, *data: bytes) -> None:
        if (counter := await self._ledger.grow(write, number, size, *data)) == "gone":
            raise ArtifactError(_GONE)
        if counter:
            raise TooLarge(f"{_LIMITS[counter.partition(':')[0]]} ({write.limits[counter]:,})")


_LIMITS = {
    "job": "the job's outputs would pass artifacts.max_job_bytes",
    "owner": "its owner's outputs in Redis would pass artifacts.max_owner_bytes",
    "outputs": "all outputs in Redis would pass artifacts.max_bytes",
    "logs": "all logs in Redis would pass retention.max_log_bytes",
}


class _Parts:
    """Cuts a stream into encrypted parts, and counts them."""

    def __init__(self, chunks: AsyncIterable[bytes], key: bytes) -> None:
        self.size = self.count = 0
        self._chunks = chunks
        self._key = key

    async def encrypted(self) -> AsyncGenerator[tuple[int, bytes], None]:
        waiting = bytearray()
        async for chunk in self._chunks:
            waiting += chunk
            while len(waiting) >= PART_BYTES:
                yield await self._next(bytes(waiting[:PART_BYTES]))
                del waiting[:PART_BYTES]
        if waiting:
            yield await self._next(bytes(waiting))

    async def _next(self, plain: bytes) -> tuple[int, bytes]:
        number = self.count
        self.size, self.count = self.size + len(plain), number + 1
        return number, await asyncio.to_thread(_encrypted, plain, number, self._key)


def _encrypted(plain: bytes, number: int, key: bytes) -> bytes:
    """Weights hardly shrink, and trying would take most of the time. So a sample decides."""
    sample = plain[len(plain) // 2 :][:_SAMPLE_BYTES]
    shrinks = len(zlib.compress(sample, 1)) < 0.85 * len(sample)
    return encrypt_part(zlib.compress(plain, 3 if shrinks else 0), number, key)
