"""The node's side of exec and port-forward: WebSocket messages that start with a channel."""

import asyncio
import json
import os
import signal
from contextlib import ExitStack, suppress
from typing import BinaryIO

from aiohttp import WSMsgType, web

from broker.types import Json
from workers.sandbox.agent.containers import LocalProcess
from workers.sandbox.processes import StartError

_PROTOCOLS = ("v5.channel.k8s.io", "v4.channel.k8s.io")
_STDIN, _STDOUT, _STDERR, _STATUS, _CLOSE = 0, 1, 2, 3, 255
_CHUNK = 64 * 1024
# A command may itself cause its container to end, so it gets this long to exit on its own.
_EXIT_WAIT_SECONDS = 1.0


async def refuse_command(request: web.Request, why: str) -> web.StreamResponse:
    """On the open socket, because WebSocket clients drop the body of a refused upgrade."""
    socket = await _accept(request, why)
    return await _end(socket, {"status": "Failure", "message": why})


async def refuse_ports(request: web.Request, why: str) -> web.StreamResponse:
    socket = await _accept(request, why)
    with suppress(ConnectionError):
        for index, port in enumerate(request.query.get("port", "0").split(",")):
            data, errors = bytes([2 * index]), bytes([2 * index + 1])
            for channel in (data, errors):
                await socket.send_bytes(channel + int(port).to_bytes(2, "little"))
            await socket.send_bytes(errors + why.encode())
    await socket.close()
    return socket


async def run_command(request: web.Request, container: LocalProcess) -> web.StreamResponse:
    if request.query.get("tty") == "1":
        return await refuse_command(request, "The sandbox does not do terminals.")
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
            their_input, stdin = _pipe(child_ends, cleanup)
            stdout, their_output = _pipe(cleanup, child_ends)
            stderr, their_errors = _pipe(cleanup, child_ends)
            streams = (their_input.fileno(), their_output.fileno(), their_errors.fileno())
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
                for name, channel, pipe in (("output", _STDOUT, stdout), ("error", _STDERR, stderr))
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
        elif message.data[:1] == bytes([_STDIN]):
            rest = memoryview(message.data)[1:]
            with suppress(BrokenPipeError):
                while rest := rest[stdin.write(rest) or 0 :]:
                    room = asyncio.Event()
                    loop.add_writer(stdin, room.set)
                    try:
                        await room.wait()
                    finally:
                        loop.remove_writer(stdin)


async def _send(socket: web.WebSocketResponse, channel: int, pipe: BinaryIO, wanted: bool) -> None:
    reader = asyncio.StreamReader()
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), pipe
    )
    try:
        while data := await reader.read(_CHUNK):
            if wanted:
                with suppress(ConnectionError):
                    await socket.send_bytes(bytes([channel]) + data)
    finally:
        transport.close()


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
