"""Following one collection for ever: list it, then watch from the list's version.

A quiet collection and a dead connection sound alike. So the server is asked to end each stream
well before the read deadline, and silence beyond that deadline can only be a fault.
"""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from functools import partial
from typing import Any, Protocol

import orjson

from broker.types import Json
from workers.backoff import Backoff
from workers.kube.api import Api
from workers.kube.errors import ApiError, KubeError, NoAnswer

_Deliveries = AsyncGenerator[Callable[[], None], None]

# The longest that a burst keeps the event loop from other work, such as renewing a lease.
_TURN = 0.005
_DOUBTED_REFUSALS = 4


class Sink(Protocol):
    """Where a watch puts what it learns. Listed objects have no `kind` or `apiVersion`."""

    def begin_list(self) -> None:
        """A full list starts. After a failed one, this comes again with no `end_list`."""

    def put(self, obj: Json, /) -> None:
        """The object was listed, added or modified."""

    def end_list(self) -> None:
        """Whatever was not put since `begin_list` no longer exists."""

    def remove(self, obj: Json, /) -> None:
        """The object was deleted, or left the selection. This is its last state."""


class Watch:
    """`current` says that the sink is up to date; while it is not, `problem` says why.

    `silence` is the read deadline. A stream that ends within `settle` seconds, having brought
    nothing, counts as a failure. `last_heard` is monotonic time, and 0 before any answer.
    While `forbidden`, it asks again at pauses that grow to `forbidden_retry` seconds.
    """

    def __init__(
        self,
        api: Api,
        path: str,
        sink: Sink,
        *,
        params: Mapping[str, Any] | None = None,
        on_state: Callable[[], None] | None = None,
        silence: float = 45.0,
        settle: float = 1.0,
        forbidden_retry: float = 60.0,
        backoff: Backoff | None = None,
    ) -> None:
        self.current = False
        self.forbidden = False
        self.problem = "not listed yet"
        self.last_heard = 0.0
        self._api = api
        self._path = path
        self._sink = sink
        self._params = dict(params or {})
        self._on_state = on_state
        self._silence = silence
        self._settle = settle
        self._refusal_backoff = Backoff(0.5, forbidden_retry)
        self._refusals = 0
        self._has_listed = False
        self._backoff = backoff or Backoff()
        self._version = ""
        self._last_stream_failed = False

    async def run(self) -> None:
        """Ends only by cancellation, or with an exception from the sink."""
        # The sink is called out here, where none of its errors can be taken for the network's.
        turn_ends = 0.0
        try:
            async with aclosing(self._follow()) as deliveries:
                async for deliver in deliveries:
                    deliver()
                    if time.monotonic() > turn_ends:
                        await asyncio.sleep(0)
                        turn_ends = time.monotonic() + _TURN
        finally:
            self._version = ""
            self._report("stopped")

    async def _follow(self) -> _Deliveries:
        while True:
            try:
                async with aclosing(self._watch() if self._version else self._list()) as step:
                    async for delivery in step:
                        yield delivery
            except KubeError as error:
                await self._recover(error)

    async def _recover(self, error: KubeError) -> None:
        refused = isinstance(error, ApiError) and error.status == 403
        self._refusals = self._refusals + 1 if refused else 0
        # A server that is starting refuses everyone until it has loaded its roles.
        doubted = _DOUBTED_REFUSALS if self._has_listed else 0
        forbidden = self._refusals > doubted
        self._report(str(error), forbidden=forbidden)
        if forbidden or _version_is_lost(error):
            self._version = ""
        await (self._refusal_backoff if refused else self._backoff).sleep()

    async def _list(self) -> _Deliveries:
        version = ""
        async with aclosing(self._api.pages(self._path, **self._params)) as pages:
            async for page in pages:
                self.last_heard = time.monotonic()
                if not version:
                    version = page["metadata"].get("resourceVersion")
                    if not version:
                        # Taking it for an empty list would declare every object gone.
                        raise NoAnswer(f"the answer for {self._path} is not a list")
                    yield self._sink.begin_list
                for item in page["items"]:
                    yield partial(self._sink.put, item)
        yield self._sink.end_list
        self._has_listed = True
        self._version = version

    async def _watch(self) -> _Deliveries:
        """One stream. It returns if the stream did its job, so that the next opens at once."""
        params = self._params | {
            "watch": True,
            "resourceVersion": self._version,
            "allowWatchBookmarks": True,
            "timeoutSeconds": max(1, int(self._silence * random.uniform(0.6, 0.8))),
            "limit": None,
        }
        async with self._api.stream(self._path, **params) as read:
            self.last_heard = time.monotonic()
            # A server that accepts streams only to drop them must not look well each time.
            if not self._last_stream_failed:
                self._report("")
            self._last_stream_failed = True
            lines = _Lines()
            while True:
                try:
                    async with asyncio.timeout(self._patience()):
                        chunk = await read()
                except TimeoutError:
                    if time.monotonic() - self.last_heard >= self._silence:
                        raise NoAnswer(f"the watch was silent for {self._silence:g} s") from None
                    self._stream_works()
                    continue
                except NoAnswer:
                    chunk = b""
                if not chunk:
                    break
                for line in lines.feed(chunk):
                    if delivery := self._delivery(line):
                        yield delivery
                self.last_heard = time.monotonic()
        if self._last_stream_failed:
            raise NoAnswer("the watch ended as soon as it began")

    def _patience(self) -> float:
        left = self.last_heard + self._silence - time.monotonic()
        return min(left, self._settle) if self._last_stream_failed else left

    def _delivery(self, line: bytes) -> Callable[[], None] | None:
        try:
            event = orjson.loads(line)
            kind, obj = event["type"], event["object"]
            if kind == "ERROR":
                raise ApiError(
                    obj.get("code", 500),
                    obj.get("reason", ""),
                    obj.get("message", ""),
                    obj.get("details"),
                )
            version = obj["metadata"]["resourceVersion"]
        except (ValueError, KeyError, TypeError, AttributeError):
            # Resuming could meet the same line again, and skipping it could lose a change.
            self._version = ""
            raise NoAnswer("the watch sent something that is not an event") from None
        if version != self._version and self._last_stream_failed:
            self._stream_works()
        self._version = version
        if kind in ("ADDED", "MODIFIED"):
            return partial(self._sink.put, obj)
        return partial(self._sink.remove, obj) if kind == "DELETED" else None

    def _stream_works(self) -> None:
        self._last_stream_failed = False
        self._refusals = 0
        self._refusal_backoff.reset()
        self._backoff.reset()
        self._report("")

    def _report(self, problem: str, *, forbidden: bool = False) -> None:
        state = (not problem, forbidden, problem)
        if state != (self.current, self.forbidden, self.problem):
            self.current, self.forbidden, self.problem = state
            if self._on_state is not None:
                self._on_state()


class _Lines:
    """Whole lines from chunks that may end anywhere, in time linear in their length."""

    def __init__(self) -> None:
        self._unfinished: list[bytes] = []

    def feed(self, chunk: bytes) -> list[bytes]:
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0] = b"".join([*self._unfinished, lines[0]])
            self._unfinished.clear()
        self._unfinished.append(rest)
        return [line for line in lines if line and not line.isspace()]


def _version_is_lost(error: KubeError) -> bool:
    """Too old, or too new for a server that was restored from a backup."""
    if not isinstance(error, ApiError):
        return False
    causes = error.details.get("causes") or ()
    return error.status == 410 or any(c.get("reason") == "ResourceVersionTooLarge" for c in causes)
