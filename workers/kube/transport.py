"""Calls to one cluster's API, by path, with dictionaries in and out.

Only 401 and 429 are retried here, because both promise that nothing was applied. What any other
failure means for the work in hand is for the caller to decide.
"""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, Literal, Self, TypeVar

import aiohttp
import orjson

from broker.types import Json
from workers.kube.auth.contexts import KubeContext
from workers.kube.auth.credentials import CredentialCache, Credentials
from workers.kube.connections import NETWORK_ERRORS, Request, Socket, Transport, no_answer
from workers.kube.errors import ApiError, CredentialError, NoAnswer
from workers.kube.redaction import redact_output, redact_status
from workers.kube.request_counts import RequestCounts

Guard = Callable[[], None]
_T = TypeVar("_T")

PAGE_SIZE = 500
THROTTLED_RETRIES = 5
_MAX_PAUSE = 30.0
_PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "json": "application/json-patch+json",
}


class Api:
    """Keyword parameters of calls take Kubernetes' own names, such as `labelSelector`.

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
        self._counts = counts or RequestCounts()
        self._timeout = timeout
        self._slots = asyncio.Semaphore(concurrency)
        self._credentials = CredentialCache(context, plugin_timeout=plugin_timeout, reread=reread)
        self._calls = Transport(context, strict_tls=strict_tls)
        self._streams = Transport(context, strict_tls=strict_tls)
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

    async def get(self, path: str, **params: Any) -> Json:
        return await self._json(Request("GET", path, _query(params)))

    async def text(self, path: str, **params: Any) -> bytes:
        return await self._call(Request("GET", path, _query(params)))

    async def create(
        self, path: str, body: Json, *, guard: Guard | None = None, **params: Any
    ) -> Json:
        """`guard` runs after all waiting, just before each send, and may raise to prevent it."""
        return await self._json(Request("POST", path, _query(params), body), guard)

    async def replace(self, path: str, body: Json, **params: Any) -> Json:
        return await self._json(Request("PUT", path, _query(params), body))

    async def patch(
        self,
        path: str,
        body: Json | list[Json],
        kind: Literal["merge", "strategic", "json"] = "merge",
        **params: Any,
    ) -> Json:
        return await self._json(Request("PATCH", path, _query(params), body, _PATCH_TYPES[kind]))

    async def delete(self, path: str, body: Json | None = None, **params: Any) -> Json:
        return await self._json(Request("DELETE", path, _query(params), body))

    async def pages(self, path: str, **params: Any) -> AsyncGenerator[Json, None]:
        """A list, page by page, all of one resource version. Each has `items` and `metadata`."""
        params = {"limit": PAGE_SIZE, **params}
        while True:
            page = await self.get(path, **params)
            page["items"] = page.get("items") or []
            page["metadata"] = page.get("metadata") or {}
            token = page["metadata"].get("continue")
            yield page
            if not token:
                return
            # The token holds the version, and the server refuses to be given both.
            params |= {"continue": token, "resourceVersion": None, "resourceVersionMatch": None}

    @asynccontextmanager
    async def stream(
        self, path: str, **params: Any
    ) -> AsyncIterator[Callable[[], Awaitable[bytes]]]:
        """Opens a long response, which takes no slot, and yields a function to read it.

        That returns the next bytes, or none at the end. It has no deadline of its own.
        """
        async with AsyncExitStack() as cleanup:
            request = Request("GET", path, _query(params))
            response = await self._open(self._streams, request, None, cleanup)
            yield lambda: self._network(response.content.readany(), None)

    @asynccontextmanager
    async def socket(
        self, path: str, protocols: Sequence[str], **params: Any
    ) -> AsyncIterator[Socket]:
        """Opens a WebSocket, which takes no slot either."""
        request = Request("GET", path, _query(params))
        async with AsyncExitStack() as cleanup:
            socket = await self._upgrade(request, protocols, cleanup)
            if isinstance(socket, int):
                # aiohttp drops a refusal's body. A plain request gets the same one, or renews
                # what has expired, and can run nothing.
                try:
                    await self._call(request)
                except ApiError as error:
                    if error.status == socket and "Upgrade request" not in error.message:
                        raise
                if socket in (401, 429):
                    socket = await self._upgrade(request, protocols, cleanup)
            if isinstance(socket, int):
                raise ApiError(socket, message="the node did not take the connection")
            cleanup.push_async_callback(socket.close)
            yield socket

    async def _upgrade(
        self, request: Request, protocols: Sequence[str], cleanup: AsyncExitStack
    ) -> Socket | int:
        """Or the status of the refusal."""
        credentials = await self._ready()
        client = await cleanup.enter_async_context(self._streams.pool(credentials.tls))
        try:
            async with asyncio.timeout(self._timeout):
                return await self._streams.upgrade(client, credentials, request, protocols)
        except aiohttp.WSServerHandshakeError as error:
            return error.status
        except NETWORK_ERRORS as error:
            self._counts.failed("no_answer")
            raise no_answer(self.context.server, error) from None

    async def _json(self, request: Request, guard: Guard | None = None) -> Json:
        answer = _object(await self._call(request, guard))
        if answer is None:
            raise NoAnswer(f"{self.context.server} sent no JSON object. Is it the API server?")
        return answer

    async def _call(self, request: Request, guard: Guard | None = None) -> bytes:
        async with self._slots, AsyncExitStack() as cleanup:
            response = await self._open(self._calls, request, guard, cleanup)
            return await response.read()

    async def _open(
        self, transport: Transport, request: Request, guard: Guard | None, cleanup: AsyncExitStack
    ) -> aiohttp.ClientResponse:
        """Sends until there is a 2xx response, which stays open until `cleanup` ends."""
        renewed = False
        throttled = 0
        while True:
            credentials = await self._ready()
            client = await cleanup.enter_async_context(transport.pool(credentials.tls))
            if guard is not None:
                guard()
            deadline = asyncio.get_running_loop().time() + self._timeout
            response = await self._network(transport.send(client, credentials, request), deadline)
            cleanup.callback(response.release)
            self._counts.answered(response.status)
            if response.method != request.method:
                # A redirect turned it into a GET, whose success says nothing of ours.
                raise NoAnswer(f"{self.context.server} redirected the call. Correct `server`.")
            accepted = 200 <= response.status < 300
            if accepted and transport is self._streams:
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
                if throttled <= THROTTLED_RETRIES:
                    continue
            raise self._refusal(response.status, content, request)

    async def _ready(self) -> Credentials:
        self._counts.requests += 1
        while True:
            while (pause := self._paused_until - time.monotonic()) > 0:
                # Jittered, or all who waited would arrive together and be throttled again.
                await asyncio.sleep(pause * random.uniform(1.0, 1.25))
            if self._closed:
                raise NoAnswer(f"the connection to {self.context.server} has been closed")
            try:
                credentials = await self._credentials.current()
            except CredentialError as error:
                self._counts.failed("credentials")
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
            self._counts.failed("no_answer")
            raise no_answer(self.context.server, error) from None

    def _refusal(self, code: int, content: bytes, request: Request) -> ApiError:
        status = _object(content)
        if status is None or status.get("kind") != "Status":
            status = {"message": redact_output(content[:200])}
        status = redact_status(status, request.body)
        message = status.get("message") or ""
        if code == 401:
            message = (
                f"the credentials of context {self.context.name} ({self.context.authentication}) "
                "were refused. Log in again, or renew them."
            )
        return ApiError(code, status.get("reason") or "", message, status.get("details"))


def _query(params: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [
        (name, str(value).lower() if isinstance(value, bool) else str(value))
        for name, given in params.items()
        for value in (given if isinstance(given, list | tuple) else (given,))
        if value is not None
    ]


def _object(content: bytes) -> Json | None:
    try:
        parsed = orjson.loads(content)
    except orjson.JSONDecodeError:
        return None
    return parsed if isinstance(parsed, dict) else None
