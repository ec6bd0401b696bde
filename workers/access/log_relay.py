"""Sending an attempt's live log down a tunnel. The client finds the rest in the saved tail."""

import asyncio
from contextlib import aclosing, suppress

from broker.model.access import LogRequest
from broker.model.logs import Cursor
from broker.tunnel.stream import Kind, Tunnel
from workers.attempts.attempt import Attempt
from workers.kube.errors import ApiError, KubeError, NoAnswer
from workers.logs.reading import PodLogs
from workers.pods.status import PodView
from workers.signals import Bell

# A connection can die without a word, so a quiet one is opened again.
_QUIET_SECONDS = 120.0
_AGAIN_SECONDS = 1.0
_LAST_WORDS_SECONDS = 5.0


class LogRelay:
    def __init__(
        self, tunnel: Tunnel, logs: PodLogs, attempt: Attempt, request: LogRequest
    ) -> None:
        self._tunnel = tunnel
        self._logs = logs
        self._attempt = attempt
        self._request = request
        self._cursors = {rank: Cursor(*request.after.get(rank, ())) for rank in request.ranks}

    async def run(self) -> None:
        if self._request.follow:
            async with asyncio.TaskGroup() as tasks:
                for rank in self._cursors:
                    tasks.create_task(self._follow(rank))
            return
        for rank in self._cursors:
            if pod := self._writer(rank):
                await self._once(pod)
            else:
                await self._say(rank, notice="There is no log yet: the pod has not started.")

    async def _once(self, pod: PodView) -> None:
        try:
            await self._send(pod, follow=False)
        except (ApiError, TimeoutError) as error:
            if _is_lasting(error):
                raise
            raise NoAnswer(f"the node did not send the log: {str(error) or 'timed out'}") from None

    async def _follow(self, rank: int) -> None:
        complained = False
        with self._attempt.watched() as bell:
            while True:
                over, pod = self._attempt.over, self._writer(rank)
                try:
                    if pod and await self._to_its_end(pod, bell):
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
                await bell.wait(_AGAIN_SECONDS if pod else None)

    async def _to_its_end(self, pod: PodView, bell: Bell) -> bool:
        """A stream also ends when a connection does. Only a stopped pod's is known to be whole."""
        sending = asyncio.ensure_future(self._send(pod, follow=not pod.stopped))
        sending.add_done_callback(lambda _: bell.ring())
        try:
            while not sending.done() and not self._attempt.over:
                await bell.wait()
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
        cursor = self._cursors[pod.rank]
        pages = self._logs.read(
            self._attempt.author,
            pod,
            follow=follow,
            tail=self._request.tail,
            after=cursor,
            patience=_QUIET_SECONDS,
        )
        async with aclosing(pages):
            async for lines in pages:
                await self._say(pod.rank, lines=lines)
                cursor.advance(lines)

    def _writer(self, rank: int) -> PodView | None:
        pod = self._attempt.pods.get(self._attempt.names[rank])
        return pod if pod and pod.logging else None

    async def _say(self, rank: int, **said: object) -> None:
        await self._tunnel.send_json(Kind.LINES, {"rank": rank, **said})


def _is_lasting(error: Exception) -> bool:
    return isinstance(error, ApiError) and error.status in (401, 403)
