"""A pod's log, exec and port-forward, which kubernetes_asyncio's methods cannot give us.

Its log method has no `sinceTime`. Its exec merges stdout with stderr and drops the exit code, and
its port-forward yields raw frames. Those two are WebSockets whose messages start with a channel.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Literal

import aiohttp
import orjson

from workers.kube.connections import NETWORK_ERRORS, Socket
from workers.kube.errors import KubeError, NoAnswer
from workers.kube.transport import Read, Transport, raw_get

# Only the first, from Kubernetes 1.30, can tell a command that its input has ended.
_V5, _V4 = "v5.channel.k8s.io", "v4.channel.k8s.io"
_STDIN, _STDOUT, _STDERR, _STATUS, _RESIZE, _CLOSE = 0, 1, 2, 3, 4, 255
_PORT_DATA, _PORT_ERROR = 0, 1
# Load balancers drop connections that are idle for a minute.
_PING_SECONDS = 20.0


class RemoteFailure(KubeError):
    """The node could not run the command, or could not reach the port."""


class _Channels:
    def __init__(self, socket: Socket) -> None:
        self._socket = socket

    async def _send(self, channel: int, data: bytes) -> None:
        """If the other end has closed, that is no error here: reading tells how it ended."""
        with suppress(*NETWORK_ERRORS):
            await self._socket.send_bytes(bytes([channel]) + data)

    async def _receive(self) -> tuple[int, bytes] | None:
        while True:
            try:
                message = await self._socket.receive(_PING_SECONDS)
            except TimeoutError:
                with suppress(*NETWORK_ERRORS):
                    await self._socket.ping()
                continue
            if message.type != aiohttp.WSMsgType.BINARY:
                return None
            if len(message.data) > 1:
                return message.data[0], message.data[1:]


class Execution(_Channels):
    """A command that runs in a container."""

    exit_code: int
    """Set once `output` has ended."""

    async def write(self, data: bytes) -> None:
        await self._send(_STDIN, data)

    async def close_input(self) -> None:
        if self._socket.protocol == _V5:
            await self._send(_CLOSE, bytes([_STDIN]))

    async def resize(self, columns: int, rows: int) -> None:
        await self._send(_RESIZE, orjson.dumps({"Width": columns, "Height": rows}))

    async def output(self) -> AsyncIterator[tuple[Literal["stdout", "stderr"], bytes]]:
        status = b""
        while message := await self._receive():
            channel, data = message
            if channel in (_STDOUT, _STDERR):
                yield "stdout" if channel == _STDOUT else "stderr", data
            elif channel == _STATUS:
                status += data
        self.exit_code = _exit_code(status)


class PortConnection(_Channels):
    """A connection to a pod's port."""

    async def write(self, data: bytes) -> None:
        await self._send(_PORT_DATA, data)

    async def output(self) -> AsyncIterator[bytes]:
        started: set[int] = set()
        while message := await self._receive():
            channel, data = message
            if channel not in started:
                # Each channel starts with the port's number.
                started.add(channel)
                data = data[2:]
            if data and channel == _PORT_ERROR:
                raise RemoteFailure(data.decode(errors="replace"))
            if data:
                yield data


class PodStreams:
    """Opens streams to one pod."""

    def __init__(self, transport: Transport, namespace: str, name: str) -> None:
        self._transport = transport
        self._path = f"/api/v1/namespaces/{namespace}/pods/{name}"

    def log(self, **params: object) -> AbstractAsyncContextManager[Read]:
        """`params` have Kubernetes' own names, such as `tailLines`."""
        return self._transport.stream(raw_get(f"{self._path}/log", params))

    @asynccontextmanager
    async def execute(
        self, container: str, command: Sequence[str], *, stdin: bool = False, tty: bool = False
    ) -> AsyncIterator[Execution]:
        streams = {"stdin": stdin, "stdout": True, "stderr": not tty, "tty": tty}
        params = {"container": container, "command": list(command), **streams}
        async with self._transport.socket(f"{self._path}/exec", params, (_V5, _V4)) as socket:
            yield Execution(socket)

    @asynccontextmanager
    async def forward(self, port: int) -> AsyncIterator[PortConnection]:
        path = f"{self._path}/portforward"
        async with self._transport.socket(path, {"ports": port}, (_V4,)) as socket:
            yield PortConnection(socket)


def _exit_code(text: bytes) -> int:
    try:
        status = orjson.loads(text)
    except orjson.JSONDecodeError:
        raise NoAnswer("the connection ended before the command did") from None
    if status.get("status") == "Success":
        return 0
    for cause in (status.get("details") or {}).get("causes") or ():
        if cause.get("reason") == "ExitCode":
            return int(cause["message"])
    raise RemoteFailure(status.get("message") or "the command could not be run")
