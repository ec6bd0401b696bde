"""Reads a job's log: through a tunnel while its pods last, and from what is saved afterwards."""

import asyncio
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field

from broker.errors import BrokerError, InvalidInput, NotFound, Refused, Unreachable
from broker.model.access import LogRequest
from broker.model.artifacts import log_name
from broker.model.logs import Cursor, Line, Overlap, Resumption, Tail, whole_log
from broker.model.records import Job, LogLine
from broker.query.deadline import Deadline
from broker.query.following import Follower
from broker.query.jobs import JobReader
from broker.query.tails import TailReader
from broker.remote.artifacts import ArtifactReader
from broker.remote.dialer import AttemptOver, Dialer, result_of
from broker.tunnel.stream import Kind

_Pages = AsyncGenerator[list[LogLine], None]

_MIDDLE = "The log is cut here: only its start and its end were saved."
_LAST_LINES = 20
_CLAIM_SECONDS = 5.0
_MAX_BACKOFF = 1.0
_MAX_ENDINGS = 64  # so that a request stays small


@dataclass
class _LogPosition:
    """One attempt's log, and how far each rank has been read."""

    job_id: str
    attempt: int
    size: int
    ranks: Sequence[int]
    follow: bool
    tail: int | None
    cursors: dict[int, Cursor] = field(default_factory=dict)
    """`tail` is for the ranks that have none yet."""
    whole: set[int] = field(default_factory=set)
    """The ranks that were read to their very end."""
    sends_endings: bool = True

    def request(self) -> LogRequest:
        endings = [(rank, at.ending) for rank, at in self.cursors.items() if at.ending]
        return LogRequest(
            ranks=[rank for rank in self.ranks if rank not in self.whole],
            follow=self.follow,
            tail=self.tail,
            after={rank: (at.time, at.count) for rank, at in self.cursors.items()},
            endings=dict(endings[:_MAX_ENDINGS]) if endings and self.sends_endings else None,
        )

    def take(self, rank: int, lines: Sequence[Line]) -> list[LogLine]:
        if lines:
            self.cursors.setdefault(rank, Cursor()).advance(lines)
        return [LogLine(text, at / 1e9, self.attempt, rank, self.size) for at, text in lines]

    def notice(self, rank: int, text: str) -> list[LogLine]:
        return [LogLine(text, None, self.attempt, rank, self.size, notice=True)]

    def bar(self, rank: int, state: str) -> list[LogLine]:
        return [LogLine(state, None, self.attempt, rank, self.size, bar=True)]

    def unseen(self, rank: int, saved: Sequence[Line]) -> tuple[Sequence[Line], bool]:
        """The saved lines that are still to be shown, and whether earlier ones would be too."""
        cursor = self.cursors.get(rank, Cursor())
        overlap = Overlap(cursor)
        overlap.search(saved)
        lines = overlap.unseen(Resumption(cursor).unseen(saved))
        if self.tail is not None and rank not in self.cursors and self.tail <= len(lines):
            return lines[len(lines) - self.tail :], False
        return lines, len(lines) == len(saved) and not overlap.found

    def rest_of(self, rank: int, saved: Tail) -> list[LogLine]:
        lines, from_start = self.unseen(rank, saved.lines)
        cut = f"The log is cut here: only its last {len(saved.lines):,} lines were saved."
        return [
            *(self.notice(rank, cut) if saved.cut and from_start else ()),
            *self.take(rank, lines),
            *(self.notice(rank, saved.problem) if saved.problem else ()),
        ]

    def rest_of_whole(self, rank: int, content: bytes, problem: str) -> list[LogLine]:
        saved, gap = whole_log(content)
        lines, _ = self.unseen(rank, saved)
        before = -1 if gap is None else gap - (len(saved) - len(lines))
        rest = self.take(rank, lines)
        if before >= 0 and not (self.tail == len(lines) and before == 0):
            rest[before:before] = self.notice(rank, _MIDDLE)
        return [*rest, *(self.notice(rank, problem) if problem else ())]


class LogReader:
    """Reads a job's log across its attempts, and resumes when a tunnel breaks."""

    def __init__(
        self,
        reader: JobReader,
        follower: Follower,
        dialer: Dialer,
        tails: TailReader,
        artifacts: ArtifactReader,
    ) -> None:
        self._reader = reader
        self._follower = follower
        self._dialer = dialer
        self._tails = tails
        self._artifacts = artifacts

    async def pages(
        self,
        job_id: str,
        follow: bool,
        tail: int | None,
        rank: int | None,
        attempt: int | None,
        bars: bool = False,
    ) -> _Pages:
        for name, given, minimum in (("tail", tail, 0), ("rank", rank, 0), ("attempt", attempt, 1)):
            if given is not None and not minimum <= given < 2**53:
                raise InvalidInput(f"{name}: must be {minimum} or more")
        job = await self._job(await self._reader.resolve(job_id))
        number = attempt or max(job.attempt, 1)
        if number > job.attempt:
            tail = None  # All that it writes is new.
        while True:
            job = await self._once_placed(job.id, number) if follow else job
            if number > job.attempt:
                break
            position = await self._start_position(job.id, number, rank, follow, tail)
            async with aclosing(self._attempt_pages(position)) as pages:
                async for page in pages:
                    yield page if bars else [line for line in page if not line.bar]
            if attempt or not follow:
                return
            number, tail = number + 1, None
        if attempt:
            raise NotFound(
                f"Job {job.id} has no attempt {attempt}. It has had {job.attempt} so far."
            )
        if not job.attempt:
            text = f"There is no log: the job has not started, and its state is {job.state}."
            yield [LogLine(text, None, 0, 0, 1, notice=True)]

    async def last_lines(self, job: Job) -> list[str]:
        """The last lines of the rank that ended the job. Empty if the caller may not read them."""
        record = await self._tails.attempt(job.id, job.attempt)
        try:
            saved = await self._tails.read(job.id, record, record.rank or 0)
        except (Refused, InvalidInput):
            return []
        return [text for _, text in saved.lines[-_LAST_LINES:]]

    async def _job(self, job_id: str) -> Job:
        return (await self._reader.require([job_id]))[0]

    async def _once_placed(self, job_id: str, attempt: int) -> Job:
        async with aclosing(
            self._follower.changes([job_id], Deadline(None), ends_only=False)
        ) as pages:
            async for page in pages:
                if page and page[0].attempt >= attempt:
                    break
        return await self._job(job_id)

    async def _start_position(
        self, job_id: str, attempt: int, rank: int | None, follow: bool, tail: int | None
    ) -> _LogPosition:
        size = len((await self._tails.attempt(job_id, attempt)).devices)
        if rank is not None and rank >= size:
            raise NotFound(f"Job {job_id} has no rank {rank}. Its highest rank is {size - 1}.")
        ranks = range(size) if rank is None else [rank]
        return _LogPosition(job_id, attempt, size, ranks, follow, tail)

    async def _attempt_pages(self, position: _LogPosition) -> _Pages:
        backoff, began, warned = 0.01, time.monotonic(), False
        while _is_active(job := await self._job(position.job_id), position.attempt):
            try:
                async with aclosing(self._live_pages(job, position)) as pages:
                    async for page in pages:
                        backoff, warned = 0.01, False
                        yield page
                if not position.follow or position.whole.issuperset(position.ranks):
                    return
            except Refused:
                if not position.request().endings:
                    raise
                position.sends_endings = False  # The worker may be of release 1.
            except AttemptOver:
                if not position.follow and time.monotonic() - began > _CLAIM_SECONDS:
                    raise
            except Unreachable as error:
                if not position.follow and _is_active(await self._job(job.id), position.attempt):
                    raise
                if backoff == _MAX_BACKOFF and not warned:
                    warned = True
                    yield position.notice(position.ranks[0], f"{error} Trying again.")
            await asyncio.sleep(backoff)
            backoff = min(backoff * 2, _MAX_BACKOFF)
        record = await self._tails.attempt(position.job_id, position.attempt)
        for rank in position.ranks:
            if rank not in position.whole:
                yield await self._saved(
                    position, rank, await self._tails.read(job.id, record, rank)
                )

    async def _saved(self, position: _LogPosition, rank: int, tail: Tail) -> list[LogLine]:
        """The whole log is read only if the tail does not reach far enough back."""
        name = log_name(position.attempt, rank)
        needs_more = tail.cut and position.unseen(rank, tail.lines)[1]
        if not (needs_more and (whole := await self._artifacts.find(position.job_id, name))):
            return position.rest_of(rank, tail)
        try:
            content = b"".join([part async for part in self._artifacts.read(whole)])
        except BrokerError as error:
            notice = position.notice(rank, f"The whole log cannot be read. {error}")
            return [*notice, *position.rest_of(rank, tail)]
        return position.rest_of_whole(rank, content, tail.problem)

    async def _live_pages(self, job: Job, position: _LogPosition) -> _Pages:
        async with self._dialer.tunnel(job, position.request()) as tunnel:
            while (message := await tunnel.receive()).kind != Kind.END:
                content = message.json()
                if content.get("whole"):
                    position.whole.add(content["rank"])
                if "after" in content:
                    position.cursors[content["rank"]] = Cursor(*content["after"])
                if "notice" in content:
                    yield position.notice(content["rank"], content["notice"])
                if "bar" in content:
                    yield position.bar(content["rank"], content["bar"])
                yield position.take(content["rank"], content.get("lines", ()))
            result_of(message)


def _is_active(job: Job, attempt: int) -> bool:
    return job.attempt == attempt and job.state in ("starting", "running")
