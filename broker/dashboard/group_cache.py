"""A copy of the jobs of the groups that people are looking at, which follows the events.

Redis has no index of params or results. So a group is read once, a part with each request, and
from then on only the jobs that have had an event are read again.
"""

import asyncio
import sys
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import islice
from typing import Any, NamedTuple

import orjson

from broker.query.comparing import as_text, flattened
from broker.query.jobs import JobReader
from broker.store.connection import Connection
from broker.store.job_record import JobRecord

MAX_JOBS = 250_000
"""In one group, and in all the groups that are kept."""
_MAX_GROUPS = 16
_MAX_VALUES = 32
_MAX_TEXT = 200
_PAGE = 1000
_NO_EVENT = "0-0"
_READING_SECONDS = 0.4
# To catch up with the events would then take longer than to read the group again.
_MAX_IDLE_SECONDS = 600


class Row(NamedTuple):
    """What is kept of a job. `values` has its params and results, by field."""

    id: str
    name: str
    owner: str
    state: str
    after: tuple[str, ...]
    values: dict[str, Any]

    @classmethod
    def of(cls, job: JobRecord) -> "Row":
        params = ((f"params.{name}", value) for name, value in job.params.items())
        fields = (*islice(params, _MAX_VALUES), *islice(flattened(job.result), _MAX_VALUES))
        values = {sys.intern(field[:_MAX_TEXT]): _small(value) for field, value in fields}
        name, owner, state = map(sys.intern, (job.name or "", job.owner, job.state))
        return cls(job.id, name, owner, state, tuple(job.after[:_MAX_VALUES]), values)


def _small(value: object) -> object:
    return value if isinstance(value, int | float) else as_text(value)[:_MAX_TEXT]


class Group:
    """One group's rows in the order of their arrival, with counts that are kept up to date."""

    def __init__(self) -> None:
        self.rows: dict[str, Row] = {}
        self.size = 0
        """How many jobs Redis has, read or not."""
        self.steps = Counter[tuple[str, str, str]]()
        """By name, owner and state."""
        self.after: dict[str, tuple[str, ...]] = {}
        self.params = defaultdict[str, Counter[str]](Counter)
        self.results = Counter[str]()
        self.derived: dict[object, Any] = {}
        """For whatever is worked out from the rows. It is emptied when they change."""

    @property
    def complete(self) -> bool:
        return len(self.rows) >= min(self.size, MAX_JOBS)

    def put(self, row: Row) -> None:
        if (old := self.rows.get(row.id)) != row:
            self._count(row, +1)
            if old:
                self._count(old, -1)
            self.rows[row.id] = row
            if row.after:
                self.after.setdefault(row.name, row.after)

    def remove(self, job_id: str) -> None:
        self._count(self.rows.pop(job_id), -1)

    def _count(self, row: Row, sign: int) -> None:
        self.derived.clear()
        self.steps[row.name, row.owner, row.state] += sign
        for field, value in row.values.items():
            if field.startswith("params."):
                self.params[field][value] += sign
            else:
                self.results[field] += sign


class _Entry:
    """One cached group, with how far its jobs and the events have been read."""

    def __init__(self, connection: Connection, reader: JobReader, name: str) -> None:
        self.group, self.lock, self.used_at = Group(), asyncio.Lock(), time.monotonic()
        self._connection, self._reader = connection, reader
        self._index, self._events = connection.keys.by_group(name), connection.keys.events
        self._order = 0
        self._cursor: str | None = None

    async def catch_up(self) -> None:
        deadline = time.monotonic() + _READING_SECONDS
        while await self._read_changed_jobs() and time.monotonic() < deadline:
            pass
        while await self._read_new_jobs() and time.monotonic() < deadline:
            pass
        group = self.group
        group.size, kept = await self._connection.many(
            [("ZCARD", self._index), ("ZCOUNT", self._index, "-inf", self._order)]
        )
        if kept < len(group.rows):
            ids = await self._connection.one("ZRANGEBYSCORE", self._index, "-inf", self._order)
            for job_id in group.rows.keys() - ids:
                group.remove(job_id)

    async def _read_changed_jobs(self) -> bool:
        """Returns whether there may be more."""
        start = self._cursor or _NO_EVENT
        entries = await self._connection.one("XRANGE", self._events, start, "+", "COUNT", _PAGE)
        is_trimmed = entries and start not in (_NO_EVENT, entries[0][0])
        if not self._cursor or is_trimmed:
            newest = await self._connection.one("XREVRANGE", self._events, "+", "-", "COUNT", 1)
            self.group, self._order = Group(), 0
            self._cursor = newest[0][0] if newest else _NO_EVENT
            return False
        ids = {orjson.loads(fields["event"]).get("job_id") for id, fields in entries if id != start}
        await self._read([each for each in ids if each in self.group.rows])
        self._cursor = entries[-1][0] if entries else start
        return len(entries) == _PAGE

    async def _read_new_jobs(self) -> bool:
        room = min(_PAGE, MAX_JOBS - len(self.group.rows))
        bounds = (f"({self._order}", "+inf", "WITHSCORES", "LIMIT", 0, room)
        if found := await self._connection.one("ZRANGEBYSCORE", self._index, *bounds):
            await self._read(found[::2])
            self._order = int(found[-1])
        return len(found) == 2 * _PAGE

    async def _read(self, ids: list[str]) -> None:
        for job in await self._reader.briefly(ids):
            self.group.put(Row.of(job))


class GroupCache:
    """Keeps the groups that were asked for most lately."""

    def __init__(self, connection: Connection, reader: JobReader) -> None:
        self._connection, self._reader = connection, reader
        self._entries: dict[str, _Entry] = {}

    @asynccontextmanager
    async def read(self, name: str) -> AsyncIterator[Group]:
        """A large group is not `complete` until it has been asked for several times."""
        entry, now = self._entries.pop(name, None), time.monotonic()
        if not entry or entry.used_at + _MAX_IDLE_SECONDS < now:
            entry = _Entry(self._connection, self._reader, name)
        entry.used_at = now
        self._make_room(len(entry.group.rows))
        self._entries[name] = entry
        async with entry.lock:
            await entry.catch_up()
            yield entry.group

    def _make_room(self, rows: int) -> None:
        for place, name in enumerate(reversed(list(self._entries)), 1):
            rows += len(self._entries[name].group.rows)
            if rows > MAX_JOBS or place >= _MAX_GROUPS:
                del self._entries[name]
