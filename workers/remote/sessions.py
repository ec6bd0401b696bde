"""Joining a tunnel to a command or a port in a pod."""

import asyncio
import time

from broker.model.access import ExecRequest, WindowSize
from broker.tunnel.stream import Kind, Tunnel
from workers.kube.pod_streams import Execution, PodStreams, PortConnection
from workers.manifests import naming

# Kubernetes cannot half-close a port. So an answer gets this long to go on, and then all closes.
_AFTER_EOF_SECONDS = 3.0
# containerd cuts stdin short once stdout is closed, as by `cat > file`. A parent keeps it open.
_PARENT = ("/bin/sh", "-c", '(exec "$@"); exit $?', "exec")


async def relay_command(
    tunnel: Tunnel, pod: PodStreams, request: ExecRequest, *, has_shell: bool
) -> int:
    size = request.terminal
    words = [*(_PARENT if has_shell and request.stdin and not size else ()), *request.command]
    started = pod.execute(naming.MAIN, words, stdin=request.stdin, tty=size is not None)
    async with started as command, asyncio.TaskGroup() as tasks:
        if size:
            await command.resize(size.columns, size.rows)
        feeding = tasks.create_task(_feed_command(tunnel, command))
        async for stream, data in command.output():
            await tunnel.write(data, Kind.DATA if stream == "stdout" else Kind.STDERR)
        feeding.cancel()
    return command.exit_code


async def _feed_command(tunnel: Tunnel, command: Execution) -> None:
    while True:
        message = await tunnel.receive()
        if message.kind == Kind.DATA:
            await command.write(message.payload)
        elif message.kind == Kind.EOF:
            await command.close_input()
        elif message.kind == Kind.RESIZE:
            size = WindowSize.model_validate_json(message.payload)
            await command.resize(size.columns, size.rows)


async def relay_port(tunnel: Tunnel, pod: PodStreams, port: int) -> None:
    quiet_since: float | None = time.monotonic()

    async def answer(connection: PortConnection) -> None:
        nonlocal quiet_since
        async for data in connection.output():
            quiet_since = None  # A slow reader is not silence.
            await tunnel.write(data)
            quiet_since = time.monotonic()

    async def ask(connection: PortConnection) -> None:
        while (message := await tunnel.receive()).kind != Kind.EOF:
            await connection.write(message.payload)
        await asyncio.sleep(_AFTER_EOF_SECONDS)
        while quiet_since is None or time.monotonic() - quiet_since < _AFTER_EOF_SECONDS:
            await asyncio.sleep(_AFTER_EOF_SECONDS / 4)

    async with pod.forward(port) as connection, asyncio.TaskGroup() as tasks:
        halves = [tasks.create_task(half(connection)) for half in (answer, ask)]
        await asyncio.wait(halves, return_when=asyncio.FIRST_COMPLETED)
        for each in halves:
            each.cancel()
