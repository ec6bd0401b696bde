"""Loopback proxies that stop a worker at an exact step. Each runs in a thread of its own."""

import asyncio
import json
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web

from tests.support.waiting import eventually


@dataclass
class Trap:
    """Holds the first request that has all of `words`, or with `answer` only its answer."""

    words: tuple[str, ...]
    answer: bool
    caught: bool = False
    holding: bool = False
    status: int | None = None
    """What the API server said, once the request has reached it."""
    _passes: bool | None = field(default=None, repr=False)

    def wait(self):
        eventually(lambda: self.holding)

    def release(self):
        self._passes = True

    def drop(self):
        self._passes = False

    async def hold(self):
        self.holding = True
        while self._passes is None:
            await asyncio.sleep(0.01)
        if not self._passes:
            raise ConnectionResetError


class _Proxy:
    def __init__(self):
        self._traps = []
        self._open = set()
        self._ready = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._main()), daemon=True)

    def __enter__(self):
        self._thread.start()
        assert self._ready.wait(30)
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._over.set)
        self._thread.join(30)

    def trap(self, *words, answer=False):
        self._traps.append(Trap(words, answer))
        return self._traps[-1]

    def hang_up(self):
        self._loop.call_soon_threadsafe(lambda: [each.abort() for each in self._open])

    def _spring(self, request):
        for trap in self._traps:
            if not trap.caught and all(word.encode() in request for word in trap.words):
                trap.caught = True
                return trap
        return None

    async def _main(self):
        self._loop, self._over = asyncio.get_running_loop(), asyncio.Event()
        await self._serve()

    async def _until_over(self, port):
        self.port = port
        self._ready.set()
        await self._over.wait()


class ApiProxy(_Proxy):
    """Takes a cluster's place in `start_worker`. A held request outlives the worker that sent it.

    While `failing` is set, it is given each request, and returns a status or None.
    """

    def __init__(self, cluster, folder):
        super().__init__()
        self.name = cluster.name
        self.kubeconfig = folder / f"{cluster.name}-by-proxy"
        self.failing = None
        self._plane = cluster.plane

    async def _serve(self):
        tls = ssl.create_default_context(cafile=self._plane.authority)
        self._session = aiohttp.ClientSession(
            self._plane.server,
            connector=aiohttp.TCPConnector(ssl=tls),
            timeout=aiohttp.ClientTimeout(),
        )
        runner = web.ServerRunner(web.Server(self._pass, access_log=None), shutdown_timeout=0.05)
        async with self._session:
            await runner.setup()
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            port = runner.addresses[0][1]
            config = json.loads(self._plane.kubeconfig.read_text())
            config["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{port}"}
            self.kubeconfig.write_text(json.dumps(config))
            await self._until_over(port)
            await runner.cleanup()

    async def _pass(self, request):
        if not request.transport:
            return web.Response(status=502)
        if status := self.failing and self.failing(request):
            return web.Response(status=status, text="upstream connect error")
        self._open.add(transport := request.transport)
        try:
            return await self._relay(request)
        except (OSError, aiohttp.ClientError):
            transport.abort()
            return web.Response(status=502)
        finally:
            self._open.discard(transport)

    async def _relay(self, request):
        body = await request.read()
        rehearsal = "dryRun" in request.query
        trap = not rehearsal and self._spring(f"{request.method} {request.path} ".encode() + body)
        if trap and not trap.answer:
            await trap.hold()
        wanted = ("Authorization", "Content-Type", "Accept")
        headers = {name: request.headers[name] for name in wanted if name in request.headers}
        async with self._session.request(
            request.method, request.rel_url, data=body or None, headers=headers
        ) as answer:
            if trap:
                trap.status = answer.status
                if trap.answer:
                    await trap.hold()
            response = web.StreamResponse(status=answer.status)
            response.content_type = answer.content_type
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                await response.write(chunk)
            return response


class RedisProxy(_Proxy):
    def __init__(self, url):
        super().__init__()
        self._head, _, tail = url.rpartition(":")
        self._upstream = int(tail.partition("/")[0])
        self._is_cut = False
        self._writers, self._forgotten = set(), set()

    @property
    def url(self):
        return f"{self._head}:{self.port}/0"

    def cut(self):
        self._is_cut = True
        self.hang_up()

    def mend(self):
        self._is_cut = False

    def forget(self):
        """As a NAT does: the open connections carry nothing more, and neither end is told."""
        self._forgotten |= self._writers

    async def _serve(self):
        server = await asyncio.start_server(self._pass, "127.0.0.1", 0)
        await self._until_over(server.sockets[0].getsockname()[1])
        server.close()

    async def _pass(self, requests, client):
        self._open.add(client.transport)
        with suppress(OSError, asyncio.CancelledError):
            if not self._is_cut:
                answers, server = await asyncio.open_connection("127.0.0.1", self._upstream)
                sprung = []
                await asyncio.gather(
                    self._copy(requests, server, sprung, answer=False),
                    self._copy(answers, client, sprung, answer=True),
                )
        self._open.discard(client.transport)
        client.close()

    async def _copy(self, reader, writer, sprung, *, answer):
        self._writers.add(writer)
        try:
            while data := await reader.read(1 << 20):
                if not answer and (trap := self._spring(data)):
                    sprung.append(trap)
                if sprung and sprung[0].answer == answer:
                    await sprung.pop().hold()
                if writer not in self._forgotten:
                    writer.write(data)
        finally:
            self._writers.discard(writer)
            writer.close()
