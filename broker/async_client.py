"""The asyncio client. The blocking `Client` runs one of these on a thread of its own."""

from __future__ import annotations

import os
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Callable,
    Collection,
    Iterable,
    Mapping,
    Sequence,
)
from contextlib import aclosing
from datetime import datetime
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar

from broker.errors import InvalidInput
from broker.model.identity import keyed_id
from broker.model.records import (
    ContextStatus,
    Event,
    ExecResult,
    Fit,
    GpuStock,
    Job,
    JobDetails,
    LogLine,
    NodeStock,
    Rendering,
    Secret,
    SecretDelivery,
    SubmittedJob,
    TeamGpus,
    TeamHours,
    Usage,
)
from broker.model.tags import checked_tags
from broker.paging import Paged
from broker.query.consuming import ConsumerGroup
from broker.query.deadline import Deadline
from broker.query.event_filter import EventFilter
from broker.query.events import read_events
from broker.query.following import Follower
from broker.query.jobs import JobReader
from broker.query.listing import Listing, Selector
from broker.query.retries import latest_retries, without_retried
from broker.query.tagged_usage import read_tagged_usage
from broker.query.teams import hours_by_team, read_roster, read_teams
from broker.query.usage import read_usage
from broker.store.address import Address, checked_owner, owner_of
from broker.store.connection import DEFAULT_TIMEOUT, Connection
from broker.store.contexts import read_contexts, read_nodes

if TYPE_CHECKING:
    from broker.jobfiles.overrides import Overrides
    from broker.model.commands import Function
    from broker.remote.access import RemoteAccess
    from broker.submit.sender import Sender
    from broker.submit.submission import JobLike, Submission


_P = ParamSpec("_P")
_T = TypeVar("_T")


def _with_group_as_a_filter(consume: Callable[_P, _T]) -> Callable[_P, _T]:
    """So that `consume(name, **filters)` takes what `events(**filters)` takes."""

    @wraps(consume)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        if len(args) > 1 and "group" in kwargs:
            kwargs["job_group"] = kwargs.pop("group")
        return consume(*args, **kwargs)

    return call


class AsyncClient:
    """Submits and follows jobs. It needs Redis and nothing else.

    `url`, `owner` and `prefix` default to BROKER_REDIS_URL, BROKER_USER and BROKER_PREFIX.
    `timeout` is how long a call waits for Redis, or for a worker's answer, before it gives up.
    `signing_key` is the path of a key from `broker keygen`; it defaults to BROKER_SIGNING_KEY.
    Wherever a job's id is taken, its first few characters or its name will do, if unique.
    A method that sends something takes an `owner` for whom this client may act.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        owner: str | None = None,
        prefix: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        signing_key: str | os.PathLike[str] | None = None,
    ) -> None:
        self.owner = owner_of(owner)
        self._timeout = timeout
        self._connection = Connection(Address.resolve(url, prefix), timeout)
        self._signing_key = signing_key
        self._reader = JobReader(self._connection, self.owner)
        self._follower = Follower(self._connection, self._reader)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        if "_remote" in vars(self):
            await self._remote.close()
        await self._follower.close()
        await self._connection.close()

    async def submit(
        self, job: JobLike, *, owner: str | None = None, confirm: bool = False
    ) -> SubmittedJob:
        """Returns once Redis holds the job, whether or not a worker is up.

        With `confirm`, it returns once a worker has admitted the job, and raises a refusal.
        """
        return (await self.submit_many([self._sender.single(job)], owner=owner, confirm=confirm))[0]

    async def submit_many(
        self, jobs: Iterable[JobLike], *, owner: str | None = None, confirm: bool = False
    ) -> list[SubmittedJob]:
        """If any job is invalid, or its key belongs to another spec, none is sent."""
        sent = [job async for page in self._submit(jobs, owner) for job in page]
        return await self._admitted(sent) if confirm else sent

    def submit_iter(
        self, jobs: Iterable[JobLike] | Submission, *, owner: str | None = None
    ) -> AsyncIterator[SubmittedJob]:
        """As `submit_many`, in bounded memory. Jobs are sent as the result is consumed."""
        return Paged(self._submit(jobs, owner))

    async def fit(self, job: JobLike, *, owner: str | None = None) -> list[Fit]:
        """Whether the job would start now, later or never, in each context. Nothing is launched."""
        return await self.fit_many([job], owner=owner)

    async def fit_many(self, jobs: Iterable[JobLike], *, owner: str | None = None) -> list[Fit]:
        """One answer for each job and context. Each job is checked by itself."""
        return await self._sender_for(owner).fit(jobs)

    async def render(self, job: JobLike, *, owner: str | None = None) -> list[Rendering]:
        """The manifests that each context would create for the job. Nothing is launched."""
        return await self.render_many([job], owner=owner)

    async def render_many(
        self, jobs: Iterable[JobLike], *, owner: str | None = None
    ) -> list[Rendering]:
        return await self._sender_for(owner).render(jobs)

    async def find(
        self, key: str, *, params: Mapping[str, object] | None = None, owner: str | None = None
    ) -> Job | None:
        """The job with this key and these params, if there is one."""
        spec = self._sender.single({"key": key, "params": dict(params or {})})
        job_id = keyed_id(self._owner_or_own(owner), spec.key or "", spec.params)
        return (await self._reader.read([job_id])).get(job_id)

    async def status(self, job_id: str) -> JobDetails:
        """The job with its spec, attempts and timeline, and why it waits if it does."""
        job = await self._reader.details(await self._reader.resolve(job_id))
        if job.state == "failed" and job.attempts:
            return job.model_copy(update={"last_lines": await self._remote.logs.last_lines(job)})
        return job

    def logs(
        self,
        job_id: str,
        *,
        follow: bool = False,
        tail: int | None = None,
        rank: int | None = None,
        attempt: int | None = None,
        bars: bool = False,
    ) -> AsyncIterator[LogLine]:
        """What the latest attempt wrote, on all ranks; with `tail`, the last lines of each.

        `follow` waits for the job to start, and goes on through its retries until it ends.
        `bars` adds the states of progress bars whose lines have not ended.
        """
        return Paged(self._remote.logs.pages(job_id, follow, tail, rank, attempt, bars))

    async def download(
        self,
        job_id: str,
        folder: str | os.PathLike[str],
        *,
        output: str | None = None,
        rank: int = 0,
    ) -> list[Path]:
        """Copies an ended job's outputs, or only one, into the folder. Returns their paths."""
        return [
            each.path for each in await self._remote.download(job_id, Path(folder), rank, output)
        ]

    async def exec(
        self, job_id: str, command: Sequence[str], *, rank: int = 0, stdin: bytes | None = None
    ) -> ExecResult:
        """Runs a program in a running job's container, and holds all its output in memory."""
        return await self._remote.run(job_id, command, rank, stdin)

    def jobs(
        self,
        *,
        owner: str | None = None,
        state: str | Collection[str] | None = None,
        group: str | None = None,
        context: str | None = None,
        team: str | None = None,
        newest_first: bool = False,
        latest: bool = False,
        tags: Mapping[str, object] | None = None,
        key: str | None = None,
    ) -> AsyncIterator[Job]:
        """The jobs that match all that is given; with no `owner`, everyone's.

        `latest` leaves out the jobs that have been retried.
        """
        states = [state] if isinstance(state, str) else state or ()
        selector = Selector(owner, states, group, context, team, checked_tags(tags), key)
        listing = Listing(self._connection, self._reader, selector)
        pages = listing.newest_first() if newest_first else listing.oldest_first()
        return Paged(without_retried(self._reader, pages, self.owner) if latest else pages)

    async def wait(self, job_id: str, timeout: float | None = None) -> Job:
        """The job once it has ended, in whatever state."""
        return (await self.wait_many([job_id], timeout))[0]

    async def wait_many(self, job_ids: Iterable[str], timeout: float | None = None) -> list[Job]:
        """The jobs once all have ended, in the order given."""
        deadline = Deadline(timeout)
        ids = await self._resolve(job_ids)
        async with aclosing(self._follower.changes(ids, deadline, ends_only=True)) as pages:
            ended = {job.id: job async for page in pages for job in page}
        return [ended[job_id] for job_id in ids]

    def as_completed(
        self, job_ids: Iterable[str], timeout: float | None = None
    ) -> AsyncIterator[Job]:
        """Each job when it ends."""
        return Paged(self._follow(list(_several(job_ids)), timeout, True))

    def watch(self, job_ids: Iterable[str], timeout: float | None = None) -> AsyncIterator[Job]:
        """Yields each job now, and again whenever it is in a new state, until all have ended."""
        return Paged(self._follow(list(_several(job_ids)), timeout, False))

    async def cancel(self, job_id: str, *, owner: str | None = None) -> Job:
        """Cancels the job and returns it. A job with pods is `cancelled` once they have stopped."""
        return (await self.cancel_many([job_id], owner=owner))[0]

    async def cancel_many(self, job_ids: Iterable[str], *, owner: str | None = None) -> list[Job]:
        """If any job is not found, none is cancelled. With no worker up, the request waits."""
        return await self._change("cancel", job_ids, lambda job: not job.ended, owner)

    async def reprioritize(self, job_id: str, priority: int) -> Job:
        """Changes the priority of a waiting job, and returns the job."""
        return (await self.reprioritize_many([job_id], priority))[0]

    async def reprioritize_many(self, job_ids: Iterable[str], priority: int) -> list[Job]:
        priority = self._sender.checked_priority(priority)
        return await self._change("reprioritize", job_ids, lambda j: not j.ended, priority=priority)

    async def hold(self, job_id: str) -> Job:
        """Keeps a waiting job from starting until it is released, and returns the job."""
        return (await self.hold_many([job_id]))[0]

    async def hold_many(self, job_ids: Iterable[str]) -> list[Job]:
        """Jobs that have started stay as they are."""
        return await self._change("hold", job_ids, lambda job: not job.ended)

    async def release(self, job_id: str) -> Job:
        return (await self.release_many([job_id]))[0]

    async def release_many(self, job_ids: Iterable[str]) -> list[Job]:
        return await self._change("release", job_ids, lambda job: not job.ended)

    async def set_max_parallel(
        self, group: str, max_parallel: int, *, owner: str | None = None
    ) -> None:
        """Changes the cap on this owner's jobs in the group. No job is stopped for it."""
        await self._sender_for(owner).set_max_parallel(group, max_parallel)

    async def requeue(self, job_id: str) -> Job:
        """Queues a `stale` job again. Its pods may still be running, so it may run twice."""
        return (await self.requeue_many([job_id]))[0]

    async def requeue_many(self, job_ids: Iterable[str]) -> list[Job]:
        """Jobs that are not stale stay as they are."""
        return await self._change("requeue", job_ids, lambda job: job.stale)

    async def retry(
        self,
        job_id: str,
        *,
        overrides: Mapping[str, Any] | Overrides | None = None,
        owner: str | None = None,
    ) -> SubmittedJob:
        """A new job of this owner, with an ended job's spec, params and group.

        `overrides` are fields of a job, such as `{"workdir": "."}`, that replace the old ones.
        A job has one retry. Asking again returns that one as it stands, with `new` false.
        """
        return (await self.retry_many([job_id], overrides=overrides, owner=owner))[0]

    async def retry_many(
        self,
        job_ids: Iterable[str],
        *,
        overrides: Mapping[str, Any] | Overrides | None = None,
        owner: str | None = None,
    ) -> list[SubmittedJob]:
        """Retries the jobs. Each new job waits for the jobs of its `after`, or for their retries.

        If any has not ended, none is retried.
        """
        return await self._sender_for(owner).retry(await self._resolve(job_ids), overrides)

    async def latest_retries(self, job_ids: Iterable[str]) -> list[Job]:
        """For each job, its retry, or the retry of that, and so on. With no retry, the job."""
        jobs = await self._reader.require(await self._resolve(job_ids))
        return await latest_retries(self._reader, jobs, self.owner)

    def events(
        self,
        after: str | None = None,
        *,
        follow: bool = False,
        job: str | None = None,
        owner: str | None = None,
        group: str | None = None,
        types: str | Collection[str] | None = None,
        tags: Mapping[str, object] | None = None,
    ) -> AsyncIterator[Event]:
        """What is retained after the event with the id `after`; with `follow`, for ever.

        `owner` and each of `types` may be a pattern, such as `shop/*`.
        """
        wanted = EventFilter.of(owner, group, types, tags)
        return Paged(read_events(self._connection, self._reader, after, follow, job, wanted))

    @_with_group_as_a_filter
    def consume(
        self,
        group: str,
        *,
        consumer: str | None = None,
        follow: bool = False,
        skip_expired: bool = False,
        from_now: bool = False,
        claim_after: float | None = 300,
        owner: str | None = None,
        job_group: str | None = None,
        types: str | Collection[str] | None = None,
        tags: Mapping[str, object] | None = None,
    ) -> AsyncIterator[Event]:
        """The events that the consumer group has not acknowledged; with `follow`, for ever.

        A new group starts at the oldest retained event, or `from_now`. Readers with different
        `consumer` names share the events, and take over those that another has left for
        `claim_after` seconds. Events that the filters leave out are acknowledged. If any have been
        trimmed, this raises `CursorExpired` until it is called with `skip_expired`.
        """
        pages = ConsumerGroup(self._connection, group).pages(
            consumer or "default",
            EventFilter.of(owner, job_group, types, tags),
            follow=follow,
            skip_expired=skip_expired,
            from_now=from_now,
            claim_after=claim_after,
        )
        return Paged(pages)

    async def ack(self, group: str, *events: Event | str) -> None:
        """Tells the consumer group that these events, or those with these ids, are dealt with."""
        ids = [each if isinstance(each, str) else each.id for each in events]
        await ConsumerGroup(self._connection, group).acknowledge(ids)

    async def contexts(self) -> list[ContextStatus]:
        return [each.status() for each in (await read_contexts(self._connection)).values()]

    async def drain_context(self, name: str, *, requeue: bool = False) -> None:
        """Stops the context from taking jobs. `requeue` also stops its jobs and queues them."""
        await self._sender.change_context("drain", name, requeue=requeue)

    async def resume_context(self, name: str) -> None:
        await self._sender.change_context("resume", name)

    async def forget_context(self, name: str) -> None:
        """Forgets a context that is gone for good. It must have no worker and no active jobs."""
        await self._sender.change_context("forget", name)

    async def gpus(self) -> list[GpuStock]:
        """Total and free accelerators, by context and model."""
        contexts = await read_contexts(self._connection)
        return [stock for context in contexts.values() for stock in context.gpus()]

    async def nodes(self) -> list[NodeStock]:
        contexts = (await read_contexts(self._connection)).values()
        return [node for each in contexts for node in await read_nodes(self._connection, each)]

    async def usage(
        self,
        *,
        since: float | datetime | None = None,
        until: float | datetime | None = None,
        owner: str | None = None,
        team: str | None = None,
        tags: Mapping[str, object] | None = None,
    ) -> list[Usage]:
        """GPU-hours by owner and model, of every attempt so far. Numbers are Unix seconds.

        With `tags`, only the jobs that are still retained count.
        """
        if wanted := checked_tags(tags):
            rows = await read_tagged_usage(
                self._connection, self._reader, since, until, owner, wanted
            )
        else:
            rows = await read_usage(self._connection, since, until, owner)
        if team is None:
            return rows
        roster = await read_roster(self._connection)
        roster.require(team)
        return [each for each in rows if roster.team_of(each.owner) == team]

    async def usage_by_team(
        self,
        *,
        since: float | datetime | None = None,
        until: float | datetime | None = None,
        owner: str | None = None,
        team: str | None = None,
        tags: Mapping[str, object] | None = None,
    ) -> list[TeamHours]:
        """As `usage`, added up by the team that each owner is in now."""
        rows = await self.usage(since=since, until=until, owner=owner, team=team, tags=tags)
        return hours_by_team(await read_roster(self._connection), rows)

    async def teams(self) -> list[TeamGpus]:
        """Guaranteed, used, borrowed and waiting GPUs, by team and model."""
        return await read_teams(self._connection)

    async def create_secret(
        self,
        name: str,
        values: Mapping[str, str | bytes],
        *,
        kind: str = "env",
        contexts: Sequence[str] | None = None,
        owner: str | None = None,
    ) -> list[SecretDelivery]:
        """Creates or wholly replaces the owner's secret, in every context or in those named."""
        if not all(isinstance(k, str) and isinstance(v, str | bytes) for k, v in values.items()):
            raise InvalidInput(
                "A secret's keys must be text, and its values must be text or bytes."
            )
        content = {key: os.fsencode(value) for key, value in values.items()}
        return await self._sender_for(owner).secrets.put(name, kind, content, contexts)

    async def secrets(self, *, all_users: bool = False, owner: str | None = None) -> list[Secret]:
        """The secrets that contexts hold, without their values. No worker is needed."""
        return await self._sender.secrets.stored(None if all_users else self._owner_or_own(owner))

    async def delete_secret(self, name: str, *, owner: str | None = None) -> list[SecretDelivery]:
        """Removes the owner's secret from every context."""
        return await self._sender_for(owner).secrets.delete(name)

    @cached_property
    def _sender(self) -> Sender:
        from broker.submit.outbox import Outbox
        from broker.submit.sender import Sender

        outbox = Outbox(self._connection, self.owner, self._signing_key)
        return Sender(self._connection, self._reader, outbox, self._timeout)

    def _sender_for(self, owner: str | None) -> Sender:
        return self._sender if owner is None else self._sender.acting_for(self._owner_or_own(owner))

    def _owner_or_own(self, owner: str | None) -> str:
        """An empty name is a mistake, and must not pass for the client's own."""
        return self.owner if owner is None else checked_owner(owner)

    async def _admitted(self, sent: list[SubmittedJob]) -> list[SubmittedJob]:
        jobs = await self._follower.admitted([job.id for job in sent], Deadline(self._timeout))
        return [SubmittedJob(**dict(jobs[job.id]), new=job.new) for job in sent]

    @cached_property
    def _remote(self) -> RemoteAccess:
        from broker.remote.access import RemoteAccess

        readers = self._connection, self._reader, self._follower
        return RemoteAccess(*readers, self.owner, self._signing_key, self._timeout)

    async def _change(
        self,
        function: Function,
        job_ids: Iterable[str],
        applies: Callable[[Job], bool],
        owner: str | None = None,
        /,
        **more: int,
    ) -> list[Job]:
        ids = [await self._reader.resolve(each, any_owner=False) for each in _several(job_ids)]
        wanted = [job.id for job in await self._reader.require(ids) if applies(job)]
        await self._sender_for(owner).change_jobs(function, wanted, **more)
        return await self._reader.require(ids)

    async def _submit(
        self, jobs: Iterable[JobLike] | Submission, owner: str | None
    ) -> AsyncGenerator[list[SubmittedJob], None]:
        async with aclosing(await self._sender_for(owner).submit(jobs)) as pages:
            async for page in pages:
                yield page

    async def _follow(
        self, job_ids: list[str], timeout: float | None, ends_only: bool
    ) -> AsyncGenerator[list[Job], None]:
        deadline = Deadline(timeout)
        ids = await self._resolve(job_ids)
        async with aclosing(self._follower.changes(ids, deadline, ends_only=ends_only)) as pages:
            async for page in pages:
                yield page

    async def _resolve(self, job_ids: Iterable[str]) -> list[str]:
        return [await self._reader.resolve(each) for each in _several(job_ids)]


def _several(job_ids: Iterable[str]) -> Iterable[str]:
    return [job_ids] if isinstance(job_ids, str) else job_ids
