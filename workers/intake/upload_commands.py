"""The shared queue's handlers for uploads. They store what they cannot read."""

from base64 import b64decode

from broker.errors import InvalidInput
from broker.model.commands import Command, UploadKeys, UploadPart
from workers.config.live import LiveSettings
from workers.intake.bodies import body_of
from workers.intake.dispatch import Handler, Reply
from workers.ledger.uploads import UploadLedger


class UploadCommands:
    """Handles `upload_keys` and `upload_part`."""

    def __init__(self, ledger: UploadLedger, settings: LiveSettings) -> None:
        self.handlers: dict[str, Handler] = {"upload_keys": self._keys, "upload_part": self._part}
        self._ledger = ledger
        self._settings = settings

    async def _keys(self, command: Command) -> Reply:
        body = body_of(command, UploadKeys)
        await self._ledger.put_keys(command.owner, body.upload, body.keys)
        return None

    async def _part(self, command: Command) -> Reply:
        body = body_of(command, UploadPart)
        try:
            data = b64decode(body.data, validate=True)
        except ValueError:
            raise InvalidInput("body: data: must be base64") from None
        limit = self._settings.current.owner(command.owner).max_upload_bytes
        await self._ledger.put_part(command.owner, body.upload, body.part, data, limit)
        return None
