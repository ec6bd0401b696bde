"""Loopback servers that stand between a client and a real cluster, or in a cluster's place."""

import asyncio
from contextlib import asynccontextmanager, suppress

from aiohttp import web


class Relay:
    """Passes bytes to one loopback port, whatever is asked for. It can act as an HTTP proxy."""

    def __init__(self, port, *, proxy=False):
        self.connects = []
        self.blocked = False
        self._port = port
        self._proxy = proxy
        self._clients = []
        self._muted = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()
        await asyncio.sleep(0.01)

    def cut(self):
        """Breaks every connection, and new ones too while `blocked` stays set."""
        self.blocked = True
        for client in self._clients:
            client.transport.abort()

    def mute(self):
        """The present connections stay open and bring nothing more."""
        self._muted.update(self._clients)

    async def _serve(self, reader, client):
        self._clients.append(client)
        if self.blocked:
            client.close()
            return
        if self._proxy:
            self.connects.append((await reader.readuntil(b"\r\n\r\n")).decode())
            client.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with suppress(OSError):
            answers, server = await asyncio.open_connection("127.0.0.1", self._port)
            await asyncio.gather(self._copy(reader, server), self._copy(answers, client))
        client.close()

    async def _copy(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                if writer not in self._muted:
                    writer.write(data)
        if writer not in self._muted:
            writer.close()


@asynccontextmanager
async def mock_server(handler, tls=None):
    """Yields the kubeconfig entry of a server that answers everything with `handler`."""
    runner = web.ServerRunner(web.Server(handler, access_log=None), shutdown_timeout=0.05)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        yield {"server": f"{'https' if tls else 'http'}://127.0.0.1:{runner.addresses[0][1]}"}
    finally:
        await runner.cleanup()
