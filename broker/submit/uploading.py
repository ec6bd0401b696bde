"""Sends uploads. They travel as commands, so only workers write where they are kept."""

from base64 import b64encode
from collections.abc import Collection, Mapping

from broker.archive.builder import UploadBuilder
from broker.errors import Unreachable
from broker.model.uploads import Upload, seal_key
from broker.store.connection import Connection
from broker.store.contexts import read_contexts
from broker.store.keys import ARQ_PAYLOAD
from broker.submit.outbox import Outbox

_MAX_CACHED = 10_000


class Uploader:
    """Sends one owner's uploads, part by part."""

    def __init__(self, connection: Connection, outbox: Outbox, owner: str) -> None:
        self._connection = connection
        self._outbox = outbox
        self._owner = owner
        # By upload, the reply id of its last part, which may be waiting for a worker.
        self._sent: dict[str, str] = {}

    async def public_keys(self, wanted: Collection[frozenset[str]]) -> dict[str, str]:
        """Every context's key. Each of `wanted` has one job's contexts, or is empty for any."""
        contexts = await read_contexts(self._connection) if wanted else {}
        keys = {name: each.public_key for name, each in contexts.items() if each.public_key}
        for names in wanted:
            if not (names & keys.keys() if names else keys):
                raise Unreachable(
                    f"No worker has reached {', '.join(sorted(names)) or 'a cluster'} yet, so "
                    "there is no key to encrypt the job's files with. Start `broker worker` "
                    "first. Nothing was sent."
                )
        return keys

    async def send(
        self, upload: Upload, builder: UploadBuilder, public_keys: Mapping[str, str]
    ) -> None:
        """Sends what Redis lacks. It does not wait for workers, which take commands in order."""
        if (key := builder.key(upload)) is None:
            return
        # First, because it keeps a stored upload from being dropped before the launch comes.
        # Urgent, because a cancel can have the launch admitted out of turn.
        sealed = {context: seal_key(key, public) for context, public in public_keys.items()}
        await self._outbox.send("upload_keys", {"upload": upload.upload, "keys": sealed})
        for number in await self._missing(upload):
            data = b64encode(builder.encrypted_part(upload, number)).decode()
            body = {"upload": upload.upload, "part": number, "data": data}
            reply_id = await self._outbox.send("upload_part", body, urgent=False)
            if number == upload.parts - 1:
                self._remember(upload, reply_id)

    async def _missing(self, upload: Upload) -> list[int]:
        keys = self._connection.keys
        last = ARQ_PAYLOAD + keys.arq_id(self._sent.get(upload.upload, ""))
        waiting, stored = await self._connection.many(
            [("EXISTS", last), ("HKEYS", keys.upload(upload.upload, self._owner))], atomic=True
        )
        return [] if waiting else sorted(set(range(upload.parts)) - set(map(int, stored)))

    def _remember(self, upload: Upload, reply_id: str) -> None:
        if len(self._sent) >= _MAX_CACHED:
            del self._sent[next(iter(self._sent))]
        self._sent[upload.upload] = reply_id
