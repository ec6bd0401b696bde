"""Uploads as Redis keeps them. Each key ends with the owner, so none can reach another's."""

from collections.abc import Mapping, Sequence

from redis.client import NEVER_DECODE

from broker.model.reasons import Reason
from workers.ledger.scripts import Scripts


class UploadLedger:
    """Stores and reads the encrypted parts of uploads, and their sealed keys."""

    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts
        self._keys = scripts.keys

    async def put_keys(self, owner: str, upload: str, sealed: Mapping[str, str]) -> None:
        await self._scripts.run("upload_store", owner=owner, id=upload, keys=sealed)

    async def put_part(self, owner: str, upload: str, number: int, data: bytes, limit: int) -> None:
        """Past the owner's `limit`, it is left out, and the upload has a `refusal`."""
        await self._scripts.run(
            "upload_store", data, owner=owner, id=upload, part=str(number), limit=str(limit)
        )

    async def refusal(self, owner: str, uploads: Sequence[str]) -> tuple[str, str] | None:
        """The reason and the message, if there was no room for one of them."""
        names = [f"{each}:{owner}" for each in uploads]
        limits = await self._scripts.read("HMGET", self._keys.refused_uploads, *names)
        if not (limit := next(filter(None, limits), None)):
            return None
        return Reason.UPLOAD_LIMIT_REACHED, (
            f"its files, with those of {owner}'s jobs that have not ended, pass max_upload_bytes "
            f"({int(limit):,}). Submit it again once some have ended, or use a bucket or a volume"
        )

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
