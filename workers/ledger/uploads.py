"""Uploads as Redis keeps them. Each key ends with the owner, so none can reach another's."""

from collections.abc import Mapping, Sequence

from redis.client import NEVER_DECODE

from workers.ledger.scripts import Scripts


class UploadLedger:
    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts
        self._keys = scripts.keys

    async def put_keys(self, owner: str, upload: str, sealed: Mapping[str, str]) -> None:
        await self._put(owner, upload, self._keys.upload_keys(upload, owner), sealed)

    async def put_part(self, owner: str, upload: str, number: int, data: bytes) -> None:
        await self._put(owner, upload, self._keys.upload(upload, owner), {str(number): data})

    async def contexts_for(self, owner: str, uploads: Sequence[str]) -> set[str]:
        """Those that have a key to each of the uploads."""
        keys = [self._keys.upload_keys(each, owner) for each in uploads]
        names = set(await self._scripts.read("SMEMBERS", self._keys.contexts))
        return names.intersection(*[await self._scripts.read("HKEYS", key) for key in keys])

    async def sealed_key(self, owner: str, upload: str) -> str | None:
        key = self._keys.upload_keys(upload, owner)
        sealed: str | None = await self._scripts.read("HGET", key, self._scripts.context)
        return sealed

    async def part(self, owner: str, upload: str, number: int) -> bytes | None:
        command = ("HGET", self._keys.upload(upload, owner), number)
        data: bytes | None = await self._scripts.redis.execute_command(  # type: ignore[no-untyped-call]
            *command, **{NEVER_DECODE: True}
        )
        return data

    async def commands_wait(self) -> bool:
        return bool(await self._scripts.read("EXISTS", self._keys.commands))

    async def _put(
        self, owner: str, upload: str, key: str, fields: Mapping[str, str | bytes]
    ) -> None:
        """Not a script, whose input is text. The upload is idle until a launch names it."""
        now = await self._scripts.now()
        async with self._scripts.redis.pipeline(transaction=True) as pipeline:
            pipeline.hset(key, mapping=dict(fields))
            pipeline.zadd(self._keys.idle_uploads, {f"{upload}:{owner}": now})
            await pipeline.execute()
