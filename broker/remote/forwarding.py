"""Forwards a local port to a job's port, with a tunnel for each connection."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from broker.errors import BrokerError, Refused
from broker.remote import session
from broker.remote.dialer import Dialer
from broker.tunnel.stream import CHUNK


@asynccontextmanager
async def forwarding(
    dialer: Dialer,
    job_id: str,
    rank: int,
    *,
    host: str,
    local_port: int,
    remote_port: int,
    failed: Callable[[BrokerError], None],
) -> AsyncIterator[int]:
    """Yields the local port, which is any free one if `local_port` is 0."""
    connections: set[asyncio.Task[None]] = set()

    async def relay_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def source() -> AsyncIterator[bytes]:
            while data := await reader.read(CHUNK):
                yield data

        async def sink(data: bytes) -> None:
            writer.write(data)
            await writer.drain()

        try:
            async with session.connect(dialer, job_id, remote_port, rank) as connection:
                await connection.relay(source(), sink, sink)
        except BrokerError as error:
            failed(error)
        except OSError:
            pass  # The local program hung up.
        finally:
            writer.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections.add(task := asyncio.create_task(relay_connection(reader, writer)))
        task.add_done_callback(connections.remove)

    try:
        server = await asyncio.start_server(accept, host, local_port)
    except OSError as error:
        code = error.errno or 0
        why = os.strerror(code).lower() if code > 0 else error.strerror
        raise Refused(f"Cannot listen on {host}:{local_port}: {why or error}.") from None
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for task in connections:
            task.cancel()
        with suppress(ValueError):
            await asyncio.wait(set(connections))
