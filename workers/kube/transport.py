"""Sending requests to one API server: credentials, concurrency, timeouts and errors.

Only 401 and 429 are retried here, because both promise that nothing was applied. What any other
failure means for the work in hand is for the caller to decide.
"""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Self, TypeVar

import aiohttp
import orjson

from broker.types import Json
from workers.fair_slots import FairSlots
from workers.kube.auth.contexts import KubeContext
from workers.kube.auth.credentials import CredentialCache, Credentials
from workers.kube.connections import NETWORK_ERRORS, ClientPool, KubeClient, Socket, no_answer
from workers.kube.errors import ApiError, CredentialError, NoAnswer
from workers.kube.redaction import redact_output, redact_status

Guard = Callable[[], None]
Send = Callable[[KubeClient], Awaitable[aiohttp.ClientResponse]]
"""Sends one request. It returns once the headers have come, whatever the status."""
Read = Callable[[], Awaitable[bytes]]
"""Returns a stream's next bytes, or none at its end. It has no timeout."""
_T = TypeVar("_T")

MAX_THROTTLED_RETRIES = 5
_MAX_PAUSE = 30.0
_FAILURES = ("no_answer", "credentials", "forbidden", "throttled", "server", "refused")
_FAILURE_BY_STATUS = {401: "credentials", 403: "forbidden", 429: "throttled"}
# Not found, already there, and a version too old: answers that the broker expects and acts on.
_EXPECTED = (404, 409, 410)


@dataclass
class RequestCounts:
    """How many requests one context has made, and how many failed in each way."""

    requests: int = 0
    errors: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_FAILURES, 0))
    pods_forbidden: int = 0

    def failed(self, how: str) -> None:
        self.errors[how] += 1

    def answered(self, status: int) -> None:
        if status >= 400 and status not in _EXPECTED:
            self.failed(_FAILURE_BY_STATUS.get(status, "server" if status >= 500 else "refused"))


class Transport:
    """Sends one context's requests, at most `concurrency` at a time. Streams do not count.

    Requests that have to wait go out by turns, one for each `current_owner`.
    `timeout` bounds each exchange with the server, `plugin_timeout` each run of an exec plugin.
    Token and certificate files are read again after `reread` seconds.
    """

    def __init__(
        self,
        context: KubeContext,
        *,
        concurrency: int = 32,
        timeout: float = 30.0,
        strict_tls: bool = False,
        plugin_timeout: float = 30.0,
        reread: float = 5.0,
        counts: RequestCounts | None = None,
    ) -> None:
        self.context = context
        self.counts = counts or RequestCounts()
        self._timeout = timeout
        self._slots = FairSlots(concurrency)
        self._credentials = CredentialCache(context, plugin_timeout=plugin_timeout, reread=reread)
        self._calls = ClientPool(context, strict_tls)
        self._streams = ClientPool(context, strict_tls)
        self._paused_until = 0.0
        self._closed = False

    async def __aenter__(self) -> Self:
        self._closed = False
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closed = True
        await self._credentials.close()
        await self._calls.close()
        await self._streams.close()

    async def call(self, send: Send, body: object = None, guard: Guard | None = None) -> Json:
        """Returns the answer. `body` is what `send` sends, so that no error repeats it."""
        async with self._slots, AsyncExitStack() as cleanup:
            response = await self._open(self._calls, send, cleanup, body, guard)
            answer = _object(await response.read())
        if answer is None:
            raise NoAnswer(f"{self.context.server} sent no JSON object. Is it the API server?")
        return answer

    @asynccontextmanager
    async def stream(self, send: Send) -> AsyncIterator[Read]:
        async with AsyncExitStack() as cleanup:
            response = await self._open(self._streams, send, cleanup)
            yield lambda: self._network(response.content.readany(), None)

    @asynccontextmanager
    async def socket(
        self, path: str, params: Json, protocols: Sequence[str]
    ) -> AsyncIterator[Socket]:
        """Opens a WebSocket."""
        async with AsyncExitStack() as cleanup:
            socket = await self._upgrade(path, params, protocols, cleanup)
            if isinstance(socket, int):
                # aiohttp drops a refusal's body. A plain request gets the same one, or renews
                # what has expired, and can run nothing.
                try:
                    async with self._slots:
                        await self._open(self._calls, raw_get(path, params), cleanup)
                except ApiError as error:
                    if error.status == socket and "Upgrade request" not in error.message:
                        raise
                if socket in (401, 429):
                    socket = await self._upgrade(path, params, protocols, cleanup)
            if isinstance(socket, int):
                raise ApiError(socket, message="the node did not take the connection")
            cleanup.push_async_callback(socket.close)
            yield socket

    async def _upgrade(
        self, path: str, params: Json, protocols: Sequence[str], cleanup: AsyncExitStack
    ) -> Socket | int:
        """The socket, or the status with which it was refused."""
        client = await cleanup.enter_async_context(self._streams.client(await self._ready()))
        deadline = asyncio.get_running_loop().time() + self._timeout
        return await self._network(client.open_socket(path, params, protocols), deadline)

    async def _open(
        self,
        pool: ClientPool,
        send: Send,
        cleanup: AsyncExitStack,
        body: object = None,
        guard: Guard | None = None,
    ) -> aiohttp.ClientResponse:
        """Sends until there is a 2xx response, which stays open until `cleanup` ends."""
        renewed = False
        throttled = 0
        while True:
            credentials = await self._ready()
            client = await cleanup.enter_async_context(pool.client(credentials))
            if guard is not None:
                guard()
            deadline = asyncio.get_running_loop().time() + self._timeout
            response = await self._network(send(client), deadline)
            cleanup.callback(response.release)
            self.counts.answered(response.status)
            if response.history and response.history[0].method != response.method:
                # A redirect turned it into a GET, whose success says nothing of ours.
                raise NoAnswer(f"{self.context.server} redirected the call. Correct `server`.")
            accepted = 200 <= response.status < 300
            if accepted and pool is self._streams:
                return response
            content = await self._network(response.read(), deadline)
            if accepted:
                return response
            if response.status == 401 and not renewed:
                renewed = True
                self._credentials.refused(credentials)
                continue
            if response.status == 429:
                self._pause(response.headers.get("Retry-After", ""), throttled)
                throttled += 1
                if throttled <= MAX_THROTTLED_RETRIES:
                    continue
            raise self._api_error(response.status, content, body)

    async def _ready(self) -> Credentials:
        """Waits until the server no longer throttles us, and the credentials are fresh."""
        self.counts.requests += 1
        while True:
            while (pause := self._paused_until - time.monotonic()) > 0:
                # Jittered, or all who waited would arrive together and be throttled again.
                await asyncio.sleep(pause * random.uniform(1.0, 1.25))
            if self._closed:
                raise NoAnswer(f"the connection to {self.context.server} has been closed")
            try:
                credentials = await self._credentials.current()
            except CredentialError as error:
                self.counts.failed("credentials")
                raise CredentialError(f"context {self.context.name}: {error}") from None
            if time.monotonic() >= self._paused_until and not self._closed:
                return credentials

    def _pause(self, retry_after: str, earlier: int) -> None:
        asked = float(retry_after) if retry_after.isdecimal() else 0.25 * 2**earlier
        until = time.monotonic() + min(max(asked, 0.05), _MAX_PAUSE)
        self._paused_until = max(self._paused_until, until)

    async def _network(self, step: Awaitable[_T], deadline: float | None) -> _T:
        try:
            async with asyncio.timeout_at(deadline):
                return await step
        except NETWORK_ERRORS as error:
            self.counts.failed("no_answer")
            raise no_answer(self.context.server, error) from None

    def _api_error(self, code: int, content: bytes, body: object) -> ApiError:
        status = _object(content)
        if status is None or status.get("kind") != "Status":
            status = {"message": redact_output(content[:200])}
        status = redact_status(status, body)
        message = status.get("message") or ""
        if code == 401:
            message = (
                f"the credentials of context {self.context.name} ({self.context.authentication}) "
                "were refused. Log in again, or renew them."
            )
        return ApiError(code, status.get("reason") or "", message, status.get("details"))


def raw_get(path: str, params: Json) -> Send:
    """For a request that no method of the library can make. `params` have Kubernetes' names."""
    return lambda client: client.call_api(path, "GET", query_params=params, _preload_content=False)


def _object(content: bytes) -> Json | None:
    try:
        parsed = orjson.loads(content)
    except orjson.JSONDecodeError:
        return None
    return parsed if isinstance(parsed, dict) else None
