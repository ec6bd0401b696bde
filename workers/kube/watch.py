"""A list-and-watch loop over one collection, which reconnects until it is cancelled.

kubernetes_asyncio's own `Watch` has no backoff, retries a 410 with the same stale version, and
fails on a cut stream or a long line.

A client cannot tell a quiet collection from a dead connection. So the server is asked to end each
stream well before the read timeout, and reaching that timeout can only be a fault.
"""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import partial
from typing import Any, Protocol

import orjson

from broker.types import Json
from workers.backoff import Backoff
from workers.kube.api import Resource
from workers.kube.errors import ApiError, KubeError, NoAnswer

_Callbacks = AsyncGenerator[Callable[[], None], None]

# The longest that a burst keeps the event loop from other work, such as renewing a lease.
_MAX_BUSY_SECONDS = 0.005
_MAX_STARTUP_REFUSALS = 4


class WatchHandler(Protocol):
    """What a watch calls with each object. Listed ones have no `kind` or `apiVersion`."""

    def begin_list(self) -> None:
        """A full list starts. After a failed one, this comes again with no `end_list`."""
        return

    def put(self, obj: Json, /) -> None:
        """The object was listed, added or modified."""

    def end_list(self) -> None:
        """Whatever was not put since `begin_list` no longer exists."""
        return

    def remove(self, obj: Json, /) -> None:
        """The object was deleted, or left the selection. This is its last state."""
        return


class Watch:
    """Keeps a handler up to date with the objects that `options` select, as they do in a list.

    `current` says that the handler is up to date; while it is not, `problem` says why. A stream
    that ends within `min_duration` seconds, having brought nothing, counts as a failure.
    `last_heard` is monotonic time, and 0 before any answer.
    While `forbidden`, it asks again at pauses that grow to `forbidden_retry` seconds. An
    `optional` kind that the server does not have is `forbidden` too, and also `unknown`.
    """

    def __init__(
        self,
        resource: Resource,
        handler: WatchHandler,
        *,
        on_state: Callable[[], None] | None = None,
        optional: bool = False,
        read_timeout: float = 45.0,
        min_duration: float = 1.0,
        forbidden_retry: float = 60.0,
        backoff: Backoff | None = None,
        **options: Any,
    ) -> None:
        self.current = False
        self.forbidden = False
        self.unknown = False
        self.problem = "not listed yet"
        self.last_heard = 0.0
        self._resource = resource
        self._handler = handler
        self._options = options
        self._on_state = on_state
        self._optional = optional
        self._timeout = read_timeout
        self._min_duration = min_duration
        self._refusal_backoff = Backoff(0.5, forbidden_retry)
        self._refusals = 0
        self._has_listed = False
        self._backoff = backoff or Backoff()
        self._version = ""
        self._last_stream_failed = False

    async def run(self) -> None:
        """Ends only by cancellation, or with an exception from the handler."""
        # The handler is called out here, where none of its errors can be taken for the network's.
        yield_at = 0.0
        try:
            async with aclosing(self._list_and_watch()) as callbacks:
                async for callback in callbacks:
                    callback()
                    if time.monotonic() > yield_at:
                        await asyncio.sleep(0)
                        yield_at = time.monotonic() + _MAX_BUSY_SECONDS
        finally:
            self._version = ""
            self._set_state("stopped")

    async def _list_and_watch(self) -> _Callbacks:
        while True:
            try:
                async with aclosing(self._watch() if self._version else self._list()) as step:
                    async for callback in step:
                        yield callback
            except KubeError as error:
                await self._recover(error)

    async def _recover(self, error: KubeError) -> None:
        status = error.status if isinstance(error, ApiError) else None
        self.unknown = self._optional and status == 404
        refused = status == 403 or self.unknown
        self._refusals = self._refusals + 1 if refused else 0
        # A server that is starting refuses everyone until it has loaded its roles.
        tolerated = _MAX_STARTUP_REFUSALS if self._has_listed else 0
        forbidden = self._refusals > tolerated
        self._set_state(str(error), forbidden=forbidden)
        if forbidden or _version_is_unusable(error):
            self._version = ""
        await (self._refusal_backoff if refused else self._backoff).sleep()

    async def _list(self) -> _Callbacks:
        version = ""
        async with aclosing(self._resource.pages(**self._options)) as pages:
            async for page in pages:
                self.last_heard = time.monotonic()
                if not version:
                    version = page["metadata"].get("resourceVersion")
                    if not version:
                        # Taking it for an empty list would declare every object gone.
                        raise NoAnswer(f"the answer is not a {self._resource.kind} list")
                    yield self._handler.begin_list
                for item in page["items"]:
                    yield partial(self._handler.put, item)
        yield self._handler.end_list
        self._has_listed = True
        self._version = version

    async def _watch(self) -> _Callbacks:
        """One stream. It returns if the stream did its job, so that the next opens at once."""
        options = self._options | {
            "resource_version": self._version,
            "allow_watch_bookmarks": True,
            "timeout_seconds": max(1, int(self._timeout * random.uniform(0.6, 0.8))),
            "limit": None,
        }
        async with self._resource.watch(**options) as read:
            self.last_heard = time.monotonic()
            # A server that accepts streams only to drop them must not look well each time.
            if not self._last_stream_failed:
                self._set_state("")
            self._last_stream_failed = True
            buffer = bytearray()
            while True:
                try:
                    async with asyncio.timeout(self._time_left()):
                        chunk = await read()
                except TimeoutError:
                    if time.monotonic() - self.last_heard >= self._timeout:
                        raise NoAnswer(f"the watch was silent for {self._timeout:g} s") from None
                    self._stream_works()
                    continue
                except NoAnswer:
                    chunk = b""
                if not chunk:
                    break
                for line in _whole_lines(buffer, chunk):
                    if callback := self._callback_for(line):
                        yield callback
                self.last_heard = time.monotonic()
        if self._last_stream_failed:
            raise NoAnswer("the watch ended as soon as it began")

    def _time_left(self) -> float:
        left = self.last_heard + self._timeout - time.monotonic()
        return min(left, self._min_duration) if self._last_stream_failed else left

    def _callback_for(self, line: bytearray) -> Callable[[], None] | None:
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
            return partial(self._handler.put, obj)
        return partial(self._handler.remove, obj) if kind == "DELETED" else None

    def _stream_works(self) -> None:
        self._last_stream_failed = False
        self._refusals = 0
        self._refusal_backoff.reset()
        self._backoff.reset()
        self._set_state("")

    def _set_state(self, problem: str, *, forbidden: bool = False) -> None:
        state = (not problem, forbidden, problem)
        if state != (self.current, self.forbidden, self.problem):
            self.current, self.forbidden, self.problem = state
            if self._on_state is not None:
                self._on_state()


def _whole_lines(buffer: bytearray, chunk: bytes) -> list[bytearray]:
    """Adds a chunk that may end anywhere, and takes out the lines that it completes."""
    buffer += chunk
    if b"\n" not in chunk:
        return []
    *lines, buffer[:] = buffer.split(b"\n")
    return [line for line in lines if line and not line.isspace()]


def _version_is_unusable(error: KubeError) -> bool:
    """Too old, or too new for a server that was restored from a backup."""
    if not isinstance(error, ApiError):
        return False
    causes = error.details.get("causes") or ()
    return error.status == 410 or any(c.get("reason") == "ResourceVersionTooLarge" for c in causes)
