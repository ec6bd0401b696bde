"""Following any number of jobs over one connection.

Events only say which jobs to read again. So a missed or repeated event can do no harm.
"""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from contextlib import suppress
from itertools import islice

import orjson

from broker.errors import CursorExpired, Timeout
from broker.model.records import END_STATES, Job
from broker.per_loop import PerLoop
from broker.query.events import event_pages, latest_event_id
from broker.query.jobs import JobReader
from broker.store.connection import Connection

_PAGE = 500


class _Interest:
    def __init__(self, ids: Iterable[str], ends_only: bool) -> None:
        self.ends_only = ends_only
        self.states = dict.fromkeys(ids, "")
        self.to_read = dict.fromkeys(self.states)
        self.woken = asyncio.Event()

    def mark(self, ids: Iterable[str]) -> None:
        self.to_read.update(dict.fromkeys(ids))
        if self.to_read:
            self.woken.set()


class Follower:
    """Tells of changes to jobs. All who wait in one event loop share a listener."""

    def __init__(self, connection: Connection, reader: JobReader) -> None:
        self._listeners = PerLoop(lambda: _Listener(connection, reader), _Listener.close)

    async def close(self) -> None:
        await self._listeners.close()

    def changes(
        self, ids: Iterable[str], timeout: float | None, *, ends_only: bool
    ) -> AsyncGenerator[list[Job], None]:
        """Each job as it stands, then again when its state has changed, until all have ended."""
        return self._listeners.get().changes(ids, timeout, ends_only=ends_only)


class _Listener:
    def __init__(self, connection: Connection, reader: JobReader) -> None:
        self._connection = connection
        self._reader = reader
        self._interests: set[_Interest] = set()
        self._task: asyncio.Task[None] | None = None
        self._starting = asyncio.Lock()

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)

    async def changes(
        self, ids: Iterable[str], timeout: float | None, *, ends_only: bool
    ) -> AsyncGenerator[list[Job], None]:
        deadline = None if timeout is None else asyncio.get_running_loop().time() + timeout
        interest = _Interest(ids, ends_only)
        self._interests.add(interest)
        try:
            listener = await self._listening()
            while interest.states:
                if not interest.to_read:
                    await self._sleep(interest, listener, deadline)
                page = list(islice(interest.to_read, _PAGE))
                for job_id in page:
                    del interest.to_read[job_id]
                jobs = await self._reader.require([id for id in page if id in interest.states])
                changed = [job for job in jobs if job.state != interest.states[job.id]]
                for job in changed:
                    interest.states[job.id] = job.state
                    if job.ended:
                        del interest.states[job.id]
                yield [job for job in changed if job.ended or not ends_only]
        finally:
            self._interests.discard(interest)

    async def _sleep(
        self, interest: _Interest, listener: asyncio.Task[None], deadline: float | None
    ) -> None:
        interest.woken.clear()
        if not listener.done():
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await interest.woken.wait()
        if listener.done():
            listener.result()
        if deadline is not None and asyncio.get_running_loop().time() >= deadline:
            left = len(interest.states)
            which = f"Job {next(iter(interest.states))} has" if left == 1 else f"{left:,} jobs have"
            raise Timeout(f"{which} not ended within the timeout. Nothing was cancelled.")

    async def _listening(self) -> asyncio.Task[None]:
        async with self._starting:
            if self._task is None or self._task.done():
                cursor = await latest_event_id(self._connection)
                self._task = asyncio.create_task(self._listen(cursor))
                self._task.add_done_callback(self._wake_all)
            return self._task

    def _wake_all(self, listener: asyncio.Task[None]) -> None:
        # Whoever waits raises the listener's error. With nobody waiting, it is no news.
        if not listener.cancelled():
            listener.exception()
        for interest in self._interests:
            interest.woken.set()

    async def _listen(self, cursor: str) -> None:
        while True:
            try:
                async for page in event_pages(self._connection, cursor, follow=True):
                    if not self._interests and not self._starting.locked():
                        return
                    self._dispatch(page)
            except CursorExpired:
                cursor = await latest_event_id(self._connection)
                for interest in self._interests:
                    interest.mark(interest.states)

    def _dispatch(self, page: list[str]) -> None:
        events = [orjson.loads(text) for text in page]
        moved = {e["job_id"]: e["state"] for e in events if e["type"] == f"job.{e.get('state')}"}
        ended = {job_id: state for job_id, state in moved.items() if state in END_STATES}
        refusal = any(event["type"] == "command.refused" for event in events)
        for interest in self._interests:
            news, states = ended if interest.ends_only else moved, interest.states
            few, many = (news, states) if len(news) < len(states) else (states, news)
            interest.mark([job_id for job_id in few if job_id in many])
            if refusal:
                interest.mark([id for id, state in states.items() if state in ("", "submitted")])
