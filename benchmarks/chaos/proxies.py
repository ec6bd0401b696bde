"""What stands between one worker and its servers, on loopback, and misbehaves when told to."""

import asyncio
import json
import ssl
import threading
import time
from collections.abc import Coroutine, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from typing import Any, TypeVar

import aiohttp
from aiohttp import web

from workers.sandbox.control_plane import ControlPlane
from workers.sandbox.ports import LOOPBACK

_T = TypeVar("_T")
_Socket = aiohttp.ClientWebSocketResponse | web.WebSocketResponse


class Switch:
    """On for as long as any fault holds it."""

    def __init__(self) -> None:
        self.hits = 0
        self._holders: list[None] = []

    def __enter__(self) -> None:
        self._holders.append(None)

    def __exit__(self, *_: object) -> None:
        self._holders.pop()

    def strikes(self) -> bool:
        on = bool(self._holders)
        self.hits += on
        return on

    async def passed(self) -> None:
        while self.strikes():
            await asyncio.sleep(0.02)


class Network:
    """The thread that all proxies run in."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.cleanup = AsyncExitStack()

    def run(self, work: Coroutine[Any, Any, _T]) -> _T:
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()

    async def close(self) -> None:
        await self.cleanup.aclose()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)


@contextmanager
def network() -> Iterator[Network]:
    started = Network()
    thread = threading.Thread(target=started.loop.run_forever, daemon=True)
    thread.start()
    try:
        yield started
    finally:
        started.run(started.close())
        started.loop.call_soon_threadsafe(started.loop.stop)
        thread.join()
        started.loop.close()


class RedisProxy:
    """`stall` holds bytes back. `cut` lets requests through, and hangs up on their answers."""

    def __init__(self, net: Network, upstream: int) -> None:
        self.stall, self.cut = Switch(), Switch()
        self._upstream = upstream
        server = net.run(asyncio.start_server(self._serve, LOOPBACK, 0))
        net.cleanup.callback(server.close)
        self.port: int = server.sockets[0].getsockname()[1]

    async def _serve(self, asks: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        try:
            with suppress(OSError, asyncio.CancelledError):
                answers, server = await asyncio.open_connection(LOOPBACK, self._upstream)
                await asyncio.gather(
                    self._copy(asks, server, Switch()), self._copy(answers, client, self.cut)
                )
        finally:
            client.close()

    async def _copy(
        self, source: asyncio.StreamReader, sink: asyncio.StreamWriter, cut: Switch
    ) -> None:
        try:
            while (data := await source.read(1 << 16)) and not cut.strikes():
                await self.stall.passed()
                sink.write(data)
                await sink.drain()
        finally:
            sink.close()


class ApiProxy:
    """Plain HTTP to the worker. It adds the token by which the audit log knows workers."""

    def __init__(self, net: Network, plane: ControlPlane, token: str) -> None:
        self.throttle = Switch()
        """Creates get 429."""
        self.fail = Switch()
        """Every call gets 503."""
        self.fail_late = Switch()
        """Writes are applied, and get 500."""
        self.lose_answers = Switch()
        """Creates are applied, and the connection drops."""
        self.delay = Switch()
        """Creates wait on the way, and arrive even if their sender has died."""
        self.hang_watches = Switch()
        self.last_create = 0.0
        self.last_throttled = ""
        """A pod's name."""
        self._plane = plane
        self._token = token
        self.url = net.run(self._start(net.cleanup))

    async def _start(self, cleanup: AsyncExitStack) -> str:
        tls = ssl.create_default_context(cafile=self._plane.authority)
        self._session = await cleanup.enter_async_context(
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(ssl=tls, limit=0),
                headers={"Authorization": f"Bearer {self._token}", "Accept-Encoding": "identity"},
                timeout=aiohttp.ClientTimeout(),
            )
        )
        runner = web.ServerRunner(web.Server(self._serve, access_log=None), shutdown_timeout=0.01)
        await runner.setup()
        cleanup.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, LOOPBACK, 0).start()
        return f"http://{LOOPBACK}:{runner.addresses[0][1]}"

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        with suppress(aiohttp.ClientError, OSError):
            return await self._answer(request)
        if request.transport:
            request.transport.abort()
        return web.Response()

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        body = await request.read()
        creates = request.method == "POST" and request.path.endswith("/pods")
        creates = creates and "dryRun" not in request.query
        if self.fail.strikes():
            return web.Response(status=503)
        if "Sec-WebSocket-Protocol" in request.headers:
            return await self._relay_exec(request)
        if creates:
            self.last_create = time.monotonic()
            if self.throttle.strikes():
                self.last_throttled = json.loads(body)["metadata"]["name"]
                return web.Response(status=429, headers={"Retry-After": "2"})
            await self.delay.passed()
        async with self._session.request(
            request.method,
            self._plane.server + request.raw_path,
            data=body or None,
            headers={"Content-Type": request.content_type},
        ) as answer:
            headers = {"Content-Type": answer.content_type}
            if "watch" in request.query:
                stream = web.StreamResponse(status=answer.status, headers=headers)
                await stream.prepare(request)
                async for chunk in answer.content.iter_any():
                    await self.hang_watches.passed()
                    await stream.write(chunk)
                return stream
            content = await answer.read()
        if creates and answer.status == 201 and self.lose_answers.strikes():
            raise ConnectionAbortedError
        if request.method != "GET" and self.fail_late.strikes():
            return web.Response(status=500)
        return web.Response(status=answer.status, body=content, headers=headers)

    async def _relay_exec(self, request: web.BaseRequest) -> web.StreamResponse:
        """Uploads reach a pod this way."""
        offered = [each.strip() for each in request.headers["Sec-WebSocket-Protocol"].split(",")]
        try:
            node = await self._session.ws_connect(
                self._plane.server + request.raw_path, protocols=offered
            )
        except aiohttp.WSServerHandshakeError as refusal:
            return web.Response(status=refusal.status)
        async with node:
            worker = web.WebSocketResponse(protocols=[node.protocol or ""])
            await worker.prepare(request)
            await asyncio.gather(_pass_on(node, worker), _pass_on(worker, node))
        return worker


async def _pass_on(source: _Socket, sink: _Socket) -> None:
    with suppress(aiohttp.ClientError, OSError):
        async for message in source:
            if message.type == aiohttp.WSMsgType.BINARY:
                await sink.send_bytes(message.data)
    await sink.close()
