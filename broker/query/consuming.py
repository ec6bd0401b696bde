"""Reads events as a consumer group, whose position Redis keeps."""

import math
import re
import warnings
from collections.abc import AsyncGenerator, Sequence
from pathlib import Path

from broker.errors import CursorExpired, InvalidInput
from broker.model.records import Event
from broker.query.event_filter import EventFilter
from broker.query.events import START, position
from broker.store.connection import Connection

_CONSUME = Path(__file__).with_name("consume.lua").read_text()
# Small, so that the consumers of one group share the work.
_PAGE = 100
_NO_CLAIM = (
    "Another consumer has left events unacknowledged, and this Redis user lacks the right +xclaim "
    "to take them over. Ask for this release's users.conf."
)


class ConsumerGroup:
    """One Redis consumer group on the stream of events."""

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self._stream = connection.keys.events
        self._name = _checked(name, "A consumer group's")

    async def pages(
        self,
        consumer: str,
        wanted: EventFilter,
        *,
        follow: bool,
        skip_expired: bool,
        from_now: bool,
        claim_after: float | None,
    ) -> AsyncGenerator[list[Event], None]:
        """What the consumer has not acknowledged, what others have left idle, and what is new."""
        if claim_after is not None and not 0 < claim_after < 10**9:
            raise InvalidInput("claim_after must be a number of seconds above 0, or None.")
        idle = "" if claim_after is None else math.ceil(claim_after * 1000)
        options = ["now" if from_now else "oldest", idle]
        connection = self._connection
        reader = [self._stream, self._name, _checked(consumer, "A consumer's")]
        reached, mode = START, "skip" if skip_expired else "check"
        while True:
            reply = await connection.script(_CONSUME, [*reader, reached, _PAGE, mode, *options])
            if reply is None:
                raise CursorExpired(
                    f"CursorExpired: events that the consumer group {self._name!r} had not "
                    "acknowledged are no longer retained. Read the jobs' states, then continue "
                    "with --skip-expired (in Python, skip_expired=True)."
                )
            (delivered, entries, denied), mode = reply, "check"
            if denied:
                warnings.warn(_NO_CLAIM, RuntimeWarning, stacklevel=1)
            if entries:
                reached = max(reached, entries[-1][0], key=position)
                events = [_event(fields) for _, fields in entries]
                await self.acknowledge([each.id for each in events if not wanted.accepts(each)])
                yield list(filter(wanted.accepts, events))
            elif follow:
                block = math.ceil(min(connection.max_block_seconds, claim_after or math.inf) * 1000)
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
