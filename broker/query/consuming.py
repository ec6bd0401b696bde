"""Reads events as a consumer group, whose position Redis keeps."""

import re
from collections.abc import AsyncGenerator, Sequence
from pathlib import Path

from broker.errors import CursorExpired, InvalidInput
from broker.model.records import Event
from broker.query.events import START, position
from broker.store.connection import Connection

_CONSUME = Path(__file__).with_name("consume.lua").read_text()
# Small, so that the consumers of one group share the work.
_PAGE = 100


class ConsumerGroup:
    """One Redis consumer group on the stream of events."""

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self._stream = connection.keys.events
        self._name = _checked(name, "A consumer group's")

    async def pages(
        self, consumer: str, *, follow: bool, skip_expired: bool
    ) -> AsyncGenerator[list[Event], None]:
        """What the consumer was given and has not acknowledged, then what nobody has been given."""
        connection = self._connection
        reader = [self._stream, self._name, _checked(consumer, "A consumer's")]
        reached, mode = START, "skip" if skip_expired else "check"
        while True:
            reply = await connection.script(_CONSUME, [*reader, reached, _PAGE, mode])
            if reply is None:
                raise CursorExpired(
                    f"CursorExpired: events that the consumer group {self._name!r} had not "
                    "acknowledged are no longer retained. Read the jobs' states, then continue "
                    "with --skip-expired (in Python, skip_expired=True)."
                )
            (delivered, entries), mode = reply, "check"
            if entries:
                reached = entries[-1][0]
                yield [_event(fields) for _, fields in entries]
            elif follow:
                block = int(connection.max_block_seconds * 1000)
                await connection.one(
                    "XREAD", "COUNT", 1, "BLOCK", block, "STREAMS", self._stream, delivered
                )
            else:
                return

    async def acknowledge(self, event_ids: Sequence[str]) -> None:
        ids = ["{}-{}".format(*position(each)) for each in event_ids]
        if ids:
            await self._connection.one("XACK", self._stream, self._name, *ids)


def _event(fields: Sequence[str]) -> Event:
    """From a stream entry as a script returns it: names and values in turn."""
    return Event.model_validate_json(dict(zip(fields[::2], fields[1::2], strict=True))["event"])


def _checked(name: str, whose: str) -> str:
    if not re.fullmatch(r"[^\x00-\x1f\x7f\ud800-\udfff]{1,253}", name):
        raise InvalidInput(f"{whose} name must be one line of 1 to 253 characters.")
    return name
