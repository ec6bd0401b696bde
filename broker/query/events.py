"""Reads the stream of events from a cursor, and never skips any silently."""

import re
from collections.abc import AsyncGenerator

from broker.errors import CursorExpired, InvalidInput
from broker.model.records import Event
from broker.query.event_filter import EventFilter
from broker.query.jobs import JobReader
from broker.store.connection import Connection

START = "0-0"
_PAGE = 1000


def position(event_id: str) -> tuple[int, int]:
    if not re.fullmatch(r"[0-9]{1,19}(-[0-9]{1,19})?", event_id):
        raise InvalidInput(f"{event_id[:80]!r} is not an event's id, such as 1767225600000-0.")
    time, _, count = event_id.partition("-")
    return int(time), int(count or 0)


async def latest_event_id(connection: Connection) -> str:
    last = await connection.one("XREVRANGE", connection.keys.events, "+", "-", "COUNT", 1)
    return str(last[0][0]) if last else START


async def event_pages(
    connection: Connection, after: str, *, follow: bool
) -> AsyncGenerator[list[str], None]:
    """Events as JSON text. Without `follow` it ends where the stream did when it began."""
    stream = connection.keys.events
    reached = position(after)
    end = None if follow else position(await latest_event_id(connection))
    block: tuple[object, ...] = ()
    while True:
        cursor = "{}-{}".format(*reached)
        read, oldest = await connection.many(
            [
                ("XREAD", "COUNT", _PAGE, *block, "STREAMS", stream, cursor),
                ("XRANGE", stream, "-", "+", "COUNT", 1),
            ]
        )
        # Checked after the read, so that a trim just before it is noticed.
        if cursor != START and (not oldest or position(oldest[0][0]) > reached):
            raise CursorExpired(
                f"CursorExpired: event {cursor} is no longer retained, so later events may be "
                "gone too. Read the jobs' current states, then read the events from the start."
            )
        if entries := read[0][1] if read else []:
            reached = position(entries[-1][0])
            yield [fields["event"] for _, fields in entries]
        if end is not None and (not entries or reached >= end):
            return
        if follow:
            block = ("BLOCK", int(connection.max_block_seconds * 1000))


async def read_events(
    connection: Connection,
    reader: JobReader,
    after: str | None,
    follow: bool,
    job: str | None,
    wanted: EventFilter,
) -> AsyncGenerator[list[Event], None]:
    job_id = None if job is None else await reader.resolve(job)
    seen = 0
    if job_id and not after:
        # A job knows its own events, which spares reading everyone's.
        latest = await latest_event_id(connection)
        for stored in await reader.stored([job_id]):
            yield list(filter(wanted.accepts, await reader.timeline(stored)))
            if not follow:
                return
            after, seen = latest, stored.seq
    async for page in event_pages(connection, after or START, follow=follow):
        events = [Event.model_validate_json(text) for text in page if (job_id or "") in text]
        if job_id:
            events = [
                each for each in events if each.job_id == job_id and not 0 < (each.seq or 0) <= seen
            ]
        yield list(filter(wanted.accepts, events))
