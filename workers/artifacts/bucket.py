"""Artifacts in S3-compatible storage. Each is one object, of parts that start with their length."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta

import structlog
from obstore.exceptions import BaseError
from obstore.store import S3Store

from workers.artifacts.errors import ArtifactError
from workers.config.artifacts import ArtifactSettings

_LENGTH_BYTES = 4
_REQUEST_BYTES = 8 * 2**20
_MAX_REQUESTS = 9000  # S3 allows 10,000 for one object.
_log = structlog.get_logger()


class Bucket:
    """The bucket of `artifacts.url`. Its credentials come from the variables `AWS_...`."""

    def __init__(self, url: str, settings: ArtifactSettings) -> None:
        given = {"endpoint": settings.endpoint, "region": settings.region}
        self._request_bytes = max(_REQUEST_BYTES, settings.job_limit // _MAX_REQUESTS)
        self._store = S3Store.from_url(
            url,
            config={name: value for name, value in given.items() if value},  # type: ignore[arg-type]
            client_options={"allow_http": True, "timeout": timedelta(minutes=2)},
            retry_config={"max_retries": 10, "retry_timeout": timedelta(minutes=1)},
        )

    async def write(self, copy_id: str, parts: AsyncIterator[bytes]) -> None:
        failure: list[Exception] = []

        async def framed() -> AsyncIterator[bytes]:
            try:
                async for part in parts:
                    yield len(part).to_bytes(_LENGTH_BYTES) + part
            except Exception as error:
                failure.append(error)  # obstore would raise one of its own in its place.
                raise

        try:
            with _explained("take it"):
                await self._store.put_async(
                    copy_id, framed(), chunk_size=self._request_bytes, max_concurrency=2
                )
        finally:
            if failure:
                raise failure[0]

    async def read(self, copy_id: str, count: int) -> AsyncGenerator[bytes, None]:
        """In ranges, so that a slow reader holds no connection."""
        waiting, offset = bytearray(), 0
        for _ in range(count):
            while len(waiting) < (end := _LENGTH_BYTES + int.from_bytes(waiting[:_LENGTH_BYTES])):
                with _explained("send it"):
                    data = await self._store.get_range_async(
                        copy_id, start=offset, length=_REQUEST_BYTES
                    )
                waiting += memoryview(data)
                offset += len(data)
            yield bytes(waiting[_LENGTH_BYTES:end])
            del waiting[:end]

    async def delete(self, copy_ids: Sequence[str]) -> None:
        for copy_id in copy_ids:
            with _explained("delete it"), suppress(FileNotFoundError):
                await self._store.delete_async(copy_id)


def bucket_of(settings: ArtifactSettings) -> Bucket | None:
    return Bucket(settings.url, settings) if settings.url else None


@contextmanager
def _explained(action: str) -> Iterator[None]:
    """The cause names the bucket and its account, which are the administrator's business."""
    try:
        yield
    except (BaseError, OSError, ValueError) as error:
        _log.warning("the bucket of artifacts failed", error=str(error).partition("\n")[0])
        raise ArtifactError(f"the bucket did not {action}. The worker's log says why") from error
