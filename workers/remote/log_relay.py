"""Sending an attempt's live log down a tunnel. The client finds the rest in the saved tail."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial

from broker.model.access import LogRequest
from broker.model.logs import Cursor, Line, Overlap
from broker.tunnel.stream import Kind, Tunnel
from workers.attempts.runner import AttemptRunner
from workers.kube.errors import ApiError, KubeError, NoAnswer
from workers.logs.reading import PodLogs
from workers.outcomes.pod_status import PodView
from workers.wakeups import Wakeup

# A connection can die without a word, so a quiet one is opened again.
_QUIET_SECONDS = 120.0
_AGAIN_SECONDS = 1.0
_LAST_WORDS_SECONDS = 5.0
# A kubelet counts each 16 KB of a long line as one.
_ENOUGH_FOR_A_LINE = 8


class LogRelay:
    """Serves one request for a log, for all the ranks that it names."""

    def __init__(
        self, tunnel: Tunnel, logs: PodLogs, attempt: AttemptRunner, request: LogRequest
    ) -> None:
        self._tunnel = tunnel
        self._read = partial(logs.read, attempt.source, timeout=_QUIET_SECONDS)
        self._attempt = attempt
        self._request = request
        endings = request.endings or {}
        self._cursors = {
            rank: Cursor(*request.after.get(rank, (0, 0)), endings.get(rank, ""))
            for rank in request.ranks
        }
        # By rank, what follows the cursor in a line that had no break when its stream ended.
        self._withheld: dict[int, list[Line]] = {}
        self._tails = {r: None if r in request.after else request.tail for r in request.ranks}

    async def run(self) -> None:
        if self._request.follow:
            async with asyncio.TaskGroup() as tasks:
                for rank in self._cursors:
                    tasks.create_task(self._follow(rank))
            return
        failures = [await self._once(rank) for rank in self._cursors]
        if failure := next(filter(None, failures), None):
            raise NoAnswer(failure)

    async def _once(self, rank: int) -> str | None:
        """Returns what went wrong, which must not keep the other ranks' logs back."""
        try:
            if pod := self._writer(rank):
                await self._send(pod, follow=False)
            else:
                await self._say(rank, notice="There is no log yet: the pod has not started.")
        except (KubeError, TimeoutError) as error:
            if _is_lasting(error):
                raise
            return f"the log of rank {rank} cannot be read: {str(error) or 'timed out'}"
        return None

    async def _follow(self, rank: int) -> None:
        complained = False
        with self._attempt.pods.observed(rank) as wakeup:
            while True:
                over, pod = self._attempt.over, self._writer(rank)
                try:
                    await self._anchor(rank, pod)
                    if pod and await self._to_its_end(pod, wakeup):
                        await self._say(rank, whole=True)
                        return
                except TimeoutError:
                    pass
                except KubeError as error:
                    if _is_lasting(error):
                        raise
                    latest = self._writer(rank)
                    if latest and not (complained or latest.stopped or latest.deleting):
                        complained = True
                        await self._say(rank, notice=f"Trying again to read the log: {error}")
                if over:
                    return
                if not self._attempt.over and self._writer(rank) == pod:
                    await wakeup.wait(_AGAIN_SECONDS if pod else None)

    async def _anchor(self, rank: int, pod: PodView | None) -> None:
        """If the tail has no line to resume from, it must not be taken anew from a later end."""
        tail, end = self._tails[rank], Cursor()
        if tail is None or self._cursors[rank].count:
            return
        if pod:
            last = self._read(pod, final=pod.stopped, tail=_ENOUGH_FOR_A_LINE)
            async with aclosing(last) as pages:
                async for lines in pages:
                    end.advance(lines)
        if not (tail and end.count):
            self._cursors[rank], self._tails[rank] = end, None
            await self._say(rank, after=(end.time, end.count))

    async def _to_its_end(self, pod: PodView, wakeup: Wakeup) -> bool:
        """A stream also ends when a connection does. Only a stopped pod's is known to be whole."""
        sending = asyncio.ensure_future(self._send(pod, follow=not pod.stopped))
        sending.add_done_callback(lambda _: wakeup.notify())
        try:
            while not sending.done() and not self._attempt.over:
                await wakeup.wait()
            # A lost node's stream would hang. One that is still delivering may take its time.
            cursor, before = self._cursors[pod.rank], None
            while not sending.done() and (self._tunnel.full or before != vars(cursor)):
                before = dict(vars(cursor))
                await asyncio.wait([sending], timeout=_LAST_WORDS_SECONDS)
            if not sending.done():
                raise TimeoutError
            sending.result()
        finally:
            sending.cancel()
            with suppress(asyncio.CancelledError, asyncio.InvalidStateError):
                sending.exception()
        return pod.stopped

    async def _send(self, pod: PodView, *, follow: bool) -> None:
        rank, overlap = pod.rank, await self._overlap(pod)
        async with aclosing(
            self._read(
                pod,
                final=pod.stopped,
                follow=follow,
                tail=self._tails[rank],
                after=self._cursors[rank],
                withheld=lambda lines: self._withheld.setdefault(rank, [*overlap.unseen(lines)]),
                on_bar=lambda state: self._say(rank, bar=state),
            )
        ) as pages:
            async for lines in pages:
                await self._pass_on(rank, overlap.unseen(lines))

    async def _pass_on(self, rank: int, lines: Sequence[Line]) -> None:
        if lines:
            await self._say(rank, lines=lines)
            self._cursors[rank].advance(lines)
            self._withheld.pop(rank, None)

    async def _overlap(self, pod: PodView) -> Overlap:
        """What was withheld is sent if the whole log bears it out, since its start may be gone."""
        cursor = self._cursors[pod.rank]
        if pod.stopped and (withheld := self._withheld.get(pod.rank)):
            further = replace(cursor)
            further.advance(withheld)
            if (overlap := await self._search(pod, further)).found:
                await self._pass_on(pod.rank, withheld)
                return overlap
        return await self._search(pod, cursor)

    async def _search(self, pod: PodView, cursor: Cursor) -> Overlap:
        overlap = Overlap(cursor)
        if cursor.ending:
            # From the same second as a resumed read, but with no line left out.
            start = Cursor(cursor.time, 0)
            async with aclosing(self._read(pod, final=True, after=start)) as pages:
                async for lines in pages:
                    if not overlap.search(lines):
                        break
        return overlap

    def _writer(self, rank: int) -> PodView | None:
        pod = self._attempt.pods.of_rank(rank)
        return pod if pod and pod.log_container else None

    async def _say(self, rank: int, **said: object) -> None:
        await self._tunnel.send_json(Kind.LINES, {"rank": rank, **said})


def _is_lasting(error: Exception) -> bool:
    return isinstance(error, ApiError) and error.status in (401, 403)
