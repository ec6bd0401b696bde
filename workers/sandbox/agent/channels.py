"""The node's side of exec and port-forward: WebSocket messages that start with a channel."""

import asyncio
import json
import os
import signal
import termios
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import BinaryIO

from aiohttp import WSMsgType, web

from broker.types import Json
from workers.sandbox.agent.containers import LocalProcess
from workers.sandbox.ports import LOOPBACK
from workers.sandbox.processes import StartError

_PROTOCOLS = ("v5.channel.k8s.io", "v4.channel.k8s.io")
_STDIN, _STDOUT, _STDERR, _STATUS, _RESIZE, _CLOSE = 0, 1, 2, 3, 4, 255
_PORT_DATA, _PORT_ERROR = b"\0", b"\1"
_OUTPUTS = (("output", _STDOUT), ("error", _STDERR))
_CHUNK = 64 * 1024
# A command may itself cause its container to end, so it gets this long to exit on its own.
_EXIT_WAIT_SECONDS = 1.0

# The command's three descriptors, and our ends of its input and of its outputs.
_Streams = tuple[tuple[int, int, int], BinaryIO, list[BinaryIO]]


async def refuse_command(request: web.Request, why: str) -> web.StreamResponse:
    """On the open socket, because WebSocket clients drop the body of a refused upgrade."""
    socket = await _accept(request, why)
    return await _end(socket, {"status": "Failure", "message": why})


async def forward_port(request: web.Request) -> web.StreamResponse:
    """Every pod's address is the loopback address, so nothing else is ever dialled."""
    ports = request.query.get("port", "")
    if not (ports.isdecimal() and 0 < (port := int(ports)) < 2**16):
        raise web.HTTPBadRequest(text="The sandbox forwards one port over each WebSocket.")
    socket = await _accept(request, "The sandbox does port-forward over WebSocket only.")
    with suppress(ConnectionError):
        for channel in (_PORT_DATA, _PORT_ERROR):
            await socket.send_bytes(channel + port.to_bytes(2, "little"))
        try:
            connection = await asyncio.open_connection(LOOPBACK, port)
        except OSError as error:
            why = f"cannot connect to port {port}: {os.strerror(error.errno or 5).lower()}"
            await socket.send_bytes(_PORT_ERROR + why.encode())
        else:
            await _relay_port(socket, *connection)
    await socket.close()
    return socket


async def _relay_port(
    socket: web.WebSocketResponse, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    async def answer() -> None:
        with suppress(ConnectionError):
            while data := await reader.read(_CHUNK):
                await socket.send_bytes(_PORT_DATA + data)

    async def ask() -> None:
        async for message in socket:
            if message.type == WSMsgType.BINARY and message.data[:1] == _PORT_DATA:
                with suppress(ConnectionError):  # its answer may still be unread
                    writer.write(message.data[1:])
                    await writer.drain()

    with closing(writer):
        async with asyncio.TaskGroup() as tasks:
            halves = [tasks.create_task(half()) for half in (answer, ask)]
            await asyncio.wait(halves, return_when=asyncio.FIRST_COMPLETED)
            for each in halves:
                each.cancel()


async def run_command(request: web.Request, container: LocalProcess) -> web.StreamResponse:
    socket = await _accept(request, "The sandbox does exec over WebSocket only.")
    try:
        code = await _relay(request, socket, container)
    except (StartError, OSError) as error:
        return await _end(socket, {"status": "Failure", "message": str(error)})
    failure = {
        "status": "Failure",
        "reason": "NonZeroExitCode",
        "message": f"command terminated with non-zero exit code: {code}",
        "details": {"causes": [{"reason": "ExitCode", "message": str(code)}]},
    }
    return await _end(socket, failure if code else {"status": "Success"})


async def _relay(
    request: web.Request, socket: web.WebSocketResponse, container: LocalProcess
) -> int:
    with ExitStack() as cleanup:
        with ExitStack() as child_ends:
            connect = _terminal if request.query.get("tty") == "1" else _pipes
            streams, stdin, outputs = connect(child_ends, cleanup)
            command = container.start_exec(request.query.getall("command", []), streams)
        exit_code = asyncio.create_task(command.wait_async())
        cleanup.callback(command.send_signal, signal.SIGKILL)
        os.set_blocking(stdin.fileno(), False)
        if request.query.get("input") != "1":
            stdin.close()
        async with asyncio.TaskGroup() as tasks:
            feeding = tasks.create_task(_feed(socket, stdin))
            sending = [
                tasks.create_task(_send(socket, channel, pipe, request.query.get(name) == "1"))
                for (name, channel), pipe in zip(_OUTPUTS, outputs, strict=False)
            ]
            # It also ends with its container, or when the caller hangs up.
            ends = [exit_code, feeding, container.exit_code]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait([exit_code], timeout=_EXIT_WAIT_SECONDS)
            command.send_signal(signal.SIGKILL)
            await asyncio.wait([exit_code, *sending])
            feeding.cancel()
        return exit_code.result()


async def _feed(socket: web.WebSocketResponse, stdin: BinaryIO) -> None:
    loop = asyncio.get_running_loop()
    async for message in socket:
        if message.type != WSMsgType.BINARY or stdin.closed:
            continue
        if message.data == bytes([_CLOSE, _STDIN]):
            stdin.close()
        elif message.data[:1] == bytes([_RESIZE]) and stdin.isatty():
            size = json.loads(message.data[1:])
            termios.tcsetwinsize(stdin, (size["Height"], size["Width"]))
        elif message.data[:1] == bytes([_STDIN]):
            rest = memoryview(message.data)[1:]
            with suppress(OSError):  # nothing reads it any more
                while rest := rest[stdin.write(rest) or 0 :]:
                    await _ready(stdin, loop.add_writer, loop.remove_writer)


async def _send(socket: web.WebSocketResponse, channel: int, pipe: BinaryIO, wanted: bool) -> None:
    loop = asyncio.get_running_loop()
    os.set_blocking(pipe.fileno(), False)
    while True:
        await _ready(pipe, loop.add_reader, loop.remove_reader)
        try:
            data = pipe.read(_CHUNK)
        except OSError:  # a terminal's way to end
            return
        if data == b"":
            return
        if data and wanted:
            with suppress(ConnectionError):
                await socket.send_bytes(bytes([channel]) + data)


async def _ready(
    file: BinaryIO, watch: Callable[..., None], unwatch: Callable[[int], object]
) -> None:
    ready, descriptor = asyncio.Event(), file.fileno()
    watch(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        unwatch(descriptor)


def _pipes(closes_theirs: ExitStack, closes_ours: ExitStack) -> _Streams:
    their_input, stdin = _pipe(closes_theirs, closes_ours)
    stdout, their_output = _pipe(closes_ours, closes_theirs)
    stderr, their_errors = _pipe(closes_ours, closes_theirs)
    theirs = (their_input.fileno(), their_output.fileno(), their_errors.fileno())
    return theirs, stdin, [stdout, stderr]


def _terminal(closes_theirs: ExitStack, closes_ours: ExitStack) -> _Streams:
    ours, theirs = os.openpty()
    closes_theirs.callback(os.close, theirs)
    stdin = closes_ours.enter_context(os.fdopen(os.dup(ours), "wb", 0))
    return (theirs, theirs, theirs), stdin, [closes_ours.enter_context(os.fdopen(ours, "rb", 0))]


def _pipe(closes_reader: ExitStack, closes_writer: ExitStack) -> tuple[BinaryIO, BinaryIO]:
    reader, writer = os.pipe()
    return (
        closes_reader.enter_context(os.fdopen(reader, "rb", 0)),
        closes_writer.enter_context(os.fdopen(writer, "wb", 0)),
    )


async def _accept(request: web.Request, otherwise: str) -> web.WebSocketResponse:
    socket = web.WebSocketResponse(protocols=_PROTOCOLS, compress=False, timeout=1)
    if not socket.can_prepare(request).protocol:
        raise web.HTTPBadRequest(text=otherwise)
    await socket.prepare(request)
    return socket


async def _end(socket: web.WebSocketResponse, status: Json) -> web.StreamResponse:
    with suppress(ConnectionError):
        await socket.send_bytes(bytes([_STATUS]) + json.dumps({"metadata": {}, **status}).encode())
    await socket.close()
    return socket
