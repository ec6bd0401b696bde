"""Reads one page of jobs, newest first. The cost is bounded however many jobs there are."""

import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace

from broker.errors import InvalidInput
from broker.model.identity import MIN_ID_PREFIX
from broker.model.options import contexts_of
from broker.model.records import STATES, Job
from broker.query.inbox import InboxJob
from broker.query.jobs import JobReader
from broker.query.listing import Listing, Selector
from broker.store.connection import Connection

ROWS = 25
MAX_SEARCHED = 5000
"""Names have no index, nor has every pair of filters. A search stops here, and can be resumed."""

_BATCH = 500
_SUBMITTED = "s"
_WAITING = ("submitted", "queued")

_Batches = AsyncGenerator[list[tuple[str, Job, list[str] | None]], None]
"""Each job with its cursor, and with the contexts that it is kept to.

A cursor is the job's number in the order of arrival, or `s` and its id until it has one.
"""


@dataclass(frozen=True)
class Page:
    """One page of the dashboard's table of jobs."""

    jobs: list[Job]
    older: str | None
    """The cursor of the next page."""
    searched: int | None = None
    """How many jobs were looked at, if the search stopped before the page was full."""


class JobTable:
    """Searches and pages through the jobs that a selector accepts, taking it as people mean it.

    A context also selects the waiting jobs that may run there. If no group has the very name, any
    group with that text in its name will do.
    """

    def __init__(self, connection: Connection, reader: JobReader, selector: Selector) -> None:
        self._connection = connection
        self._keys = connection.keys
        self._reader = reader
        self._context = selector.context
        self._selector = replace(selector, context=None)
        self._part_of_group = ""

    async def page(self, text: str = "", cursor: str = "") -> Page:
        """Each word of `text` is part of a name, a group or a KEY=VALUE, or the start of an id."""
        if not re.fullmatch(rf"[0-9]{{0,15}}|{_SUBMITTED}[0-9a-f]{{1,64}}", cursor):
            raise InvalidInput("This page of jobs does not exist. Go to the newest.")
        text = text.strip().casefold()
        group = self._selector.group
        if group and not await self._connection.one("ZCARD", self._keys.by_group(group)):
            self._selector = replace(self._selector, group=None)
            self._part_of_group = group.strip().casefold()
        rows: dict[str, Job] = {}
        searched = 0
        async with aclosing(self._candidates(cursor, text)) as batches:
            async for batch in batches:
                for job_cursor, job, contexts in batch:
                    if self._accepts(job, contexts) and _matches(job, text) and job.id not in rows:
                        if len(rows) == ROWS:
                            return Page(list(rows.values()), cursor)
                        rows[job.id] = job
                    cursor = job_cursor or cursor
                searched += len(batch)
                if searched >= MAX_SEARCHED:
                    return Page(list(rows.values()), cursor, searched)
        return Page(list(rows.values()), None)

    def _accepts(self, job: Job, contexts: Sequence[str] | None) -> bool:
        may_run_there = job.state in _WAITING and (not contexts or self._context in contexts)
        is_there = self._context in (None, job.context) or may_run_there
        is_in_group = self._part_of_group in (job.group or "").casefold()
        return is_there and is_in_group and self._selector.accepts(job)

    async def _candidates(self, cursor: str, text: str) -> _Batches:
        if not cursor and re.fullmatch("[0-9a-f]{8,}", text):
            # As much of an id as the table shows is found at once, however old its job is.
            bucket = await self._connection.one("SMEMBERS", self._keys.ids(text))
            if found := await self._reader.read([id for id in bucket if id.startswith(text)]):
                yield [("", job, None) for job in found.values()]
                return
        if not cursor.isdigit():
            async for batch in self._submitted(cursor.removeprefix(_SUBMITTED)):
                yield batch
        async for batch in self._admitted(int(cursor) if cursor.isdigit() else None):
            yield batch

    async def _submitted(self, after: str) -> _Batches:
        """If a worker has taken the job `after` meanwhile, it has taken the earlier ones too."""
        if "submitted" not in (self._selector.states or STATES):
            return
        inbox = self._reader.inbox
        commands = (await inbox.commands())[::-1]
        if after:
            containing = await inbox.commands_of([after])
            start = next(
                (n for n, each in enumerate(commands) if each in containing), len(commands)
            )
            commands = commands[start:]
        async for waiting in inbox.pages(commands):
            ids = [each.entry.id for each in waiting]
            waiting = waiting[: ids.index(after)] if after in ids else waiting
            # A command also carries jobs whose keys were known, and is admitted in steps.
            known = await self._connection.many(("EXISTS", self._keys.job(id)) for id in ids)
            yield [
                (_SUBMITTED + each.entry.id, each.job(), self._contexts_of(each))
                for each, admitted in zip(waiting, known, strict=False)
                if not admitted
            ][::-1]

    def _contexts_of(self, waiting: InboxJob) -> list[str] | None:
        return contexts_of(waiting.entry.shared.spec.resources) if self._context else None

    async def _indexes(self, owners: Sequence[str]) -> list[str]:
        there = replace(self._selector, context=self._context)
        selectors = [there]
        if self._context and "queued" in (there.states or STATES):
            selectors.append(replace(self._selector, states=["queued"]))
        found = [
            await Listing(self._connection, self._reader, s).indexes(owners) for s in selectors
        ]
        return list({index for indexes in found for index in indexes})

    async def _admitted(self, before: int | None) -> _Batches:
        owners, last = await self._connection.many(
            [("SMEMBERS", self._keys.owners), ("HGET", self._keys.meta, "order")]
        )
        indexes = await self._indexes(owners)
        before = int(last or 0) + 1 if before is None else before
        count = ROWS + 1
        while newest := await self._newest(indexes, before, count):
            cursors = {job_id: str(order) for order, job_id in newest}
            stored = await self._reader.stored(list(cursors))
            shapes = await self._reader.shapes(stored if self._context else ())
            yield [
                (cursors[job.id], job, shapes.get(record.spec_id, {}).get("contexts"))
                for record, job in zip(stored, await self._reader.present(stored), strict=True)
            ]
            before, count = newest[-1][0], _BATCH

    async def _newest(
        self, indexes: Sequence[str], before: int, count: int
    ) -> list[tuple[int, str]]:
        """In widening ranges: `count` from each of many owners' indexes would be far too many."""
        found: set[tuple[int, str]] = set()
        span = count
        while before > 0 and len(found) < count:
            bounds = (f"({before}", before - span, "WITHSCORES", "LIMIT", 0, count)
            slices = await self._connection.many(
                (("ZREVRANGEBYSCORE", index, *bounds) for index in indexes), atomic=True
            )
            found |= {pair for s in slices for pair in zip(map(int, s[1::2]), s[::2], strict=True)}
            before, span = before - span, span * 8
        return sorted(found, reverse=True)[:count]


def _matches(job: Job, text: str) -> bool:
    parts = [job.name or "", job.group or "", *map("=".join, job.params.items())]
    about = " ".join(parts).casefold()
    return all(
        word in about or (len(word) >= MIN_ID_PREFIX and job.id.startswith(word))
        for word in text.split()
    )
