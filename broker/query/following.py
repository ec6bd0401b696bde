"""Follows the states of any number of jobs over one connection.

Events only say which jobs to read again. So a missed or repeated event can do no harm.
"""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing, suppress
from itertools import islice

import orjson

from broker.errors import CursorExpired, Timeout
from broker.model.records import END_STATES, Job
from broker.per_loop import PerLoop
from broker.query.deadline import Deadline, timed_out
from broker.query.events import event_pages, latest_event_id
from broker.query.jobs import JobReader
from broker.store.connection import Connection

_PAGE = 500


class _Subscription:
    """The jobs that one caller waits for, with the state that it last saw of each."""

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
    """Reports changes of jobs' states. All callers in one event loop share a listener."""

    def __init__(self, connection: Connection, reader: JobReader) -> None:
        self._listeners = PerLoop(lambda: _Listener(connection, reader), _Listener.close)

    async def close(self) -> None:
        await self._listeners.close()

    def changes(
        self, ids: Iterable[str], deadline: Deadline, *, ends_only: bool
    ) -> AsyncGenerator[list[Job], None]:
        """Each job as it stands, then again when its state has changed, until all have ended."""
        return self._listeners.get().changes(ids, deadline, ends_only=ends_only)

    async def admitted(self, ids: Iterable[str], deadline: Deadline) -> dict[str, Job]:
        """The jobs by id, once none is `submitted` any more."""
        waiting, jobs = set(ids), dict[str, Job]()
        try:
            async with aclosing(self.changes(list(waiting), deadline, ends_only=False)) as pages:
                async for page in pages:
                    jobs |= {job.id: job for job in page}
                    waiting.difference_update(job.id for job in page if job.state != "submitted")
                    if not waiting:
                        break
        except Timeout:
            raise Timeout(
                f"No worker has admitted job {min(waiting)} in time. It stays submitted."
            ) from None
        return jobs


class _Listener:
    """Reads the stream of events, and wakes the subscriptions that they concern."""

    def __init__(self, connection: Connection, reader: JobReader) -> None:
        self._connection = connection
        self._reader = reader
        self._subscriptions: set[_Subscription] = set()
        self._task: asyncio.Task[None] | None = None
        self._starting = asyncio.Lock()

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)

    async def changes(
        self, ids: Iterable[str], deadline: Deadline, *, ends_only: bool
    ) -> AsyncGenerator[list[Job], None]:
        subscription = _Subscription(ids, ends_only)
        self._subscriptions.add(subscription)
        try:
            listener = await self._listening()
            while subscription.states:
                if not subscription.to_read:
                    await self._sleep(subscription, listener, deadline)
                page = list(islice(subscription.to_read, _PAGE))
                for job_id in page:
                    del subscription.to_read[job_id]
                jobs = await self._reader.require([id for id in page if id in subscription.states])
                changed = [job for job in jobs if job.state != subscription.states[job.id]]
                for job in changed:
                    subscription.states[job.id] = job.state
                    if job.ended:
                        del subscription.states[job.id]
                yield [job for job in changed if job.ended or not ends_only]
                # Jobs that have all ended are still returned, however long that takes.
                if (
                    deadline.overrun_by(len(page))
                    and subscription.to_read
                    and (unended := await self._reader.first_unended(subscription.states))
                ):
                    raise timed_out(f"Job {unended}, and perhaps others, has")
        finally:
            self._subscriptions.discard(subscription)

    async def _sleep(
        self, subscription: _Subscription, listener: asyncio.Task[None], deadline: Deadline
    ) -> None:
        subscription.woken.clear()
        if not listener.done():
            with suppress(TimeoutError):
                async with asyncio.timeout(deadline.remaining):
                    await subscription.woken.wait()
        if listener.done():
            listener.result()
        if deadline.remaining == 0:
            left = len(subscription.states)
            which = (
                f"Job {next(iter(subscription.states))} has" if left == 1 else f"{left:,} jobs have"
            )
            raise timed_out(which)

    async def _listening(self) -> asyncio.Task[None]:
        async with self._starting:
            if self._task is None or self._task.done():
                cursor = await latest_event_id(self._connection)
                self._task = asyncio.create_task(self._listen(cursor))
                self._task.add_done_callback(self._wake_all)
            return self._task

    def _wake_all(self, listener: asyncio.Task[None]) -> None:
        # Whoever waits raises the listener's error. With nobody waiting, it is dropped.
        if not listener.cancelled():
            listener.exception()
        for subscription in self._subscriptions:
            subscription.woken.set()

    async def _listen(self, cursor: str) -> None:
        while True:
            try:
                async for page in event_pages(self._connection, cursor, follow=True):
                    if not self._subscriptions and not self._starting.locked():
                        return
                    self._dispatch(page)
            except CursorExpired:
                cursor = await latest_event_id(self._connection)
                for subscription in self._subscriptions:
                    subscription.mark(subscription.states)

    def _dispatch(self, page: list[str]) -> None:
        events = [orjson.loads(text) for text in page]
        moved = {e["job_id"]: e["state"] for e in events if e["type"] == f"job.{e.get('state')}"}
        ended = {job_id: state for job_id, state in moved.items() if state in END_STATES}
        any_refused = any(event["type"] == "command.refused" for event in events)
        for subscription in self._subscriptions:
            changed, states = ended if subscription.ends_only else moved, subscription.states
            few, many = (changed, states) if len(changed) < len(states) else (states, changed)
            subscription.mark([job_id for job_id in few if job_id in many])
            if any_refused:
                subscription.mark(
                    [id for id, state in states.items() if state in ("", "submitted")]
                )
