"""Runs a command in a job's container, or connects to one of its ports."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from broker.errors import InvalidInput
from broker.model.access import ExecRequest, PortRequest, WindowSize
from broker.model.problems import problems_of
from broker.model.records import ExecResult
from broker.remote.dialer import Dialer, result_of
from broker.tunnel.stream import Kind, Tunnel, TunnelClosed

Sink = Callable[[bytes], Awaitable[None]]
_Request = TypeVar("_Request", bound=BaseModel)


class RemoteSession:
    """A running command or an open connection, at the other end of a tunnel."""

    def __init__(self, tunnel: Tunnel) -> None:
        self._tunnel = tunnel

    async def relay(self, source: AsyncIterable[bytes] | None, out: Sink, err: Sink) -> int:
        """Returns the exit code once the far side has ended, whether or not `source` has."""
        feeding = asyncio.create_task(self._feed(source))
        try:
            while (message := await self._tunnel.receive()).kind != Kind.END:
                if message.kind in (Kind.DATA, Kind.STDERR):
                    await (out if message.kind == Kind.DATA else err)(message.payload)
        except TunnelClosed:
            if feeding.done():
                feeding.result()
            raise
        finally:
            feeding.cancel()
        return result_of(message).get("exit_code", 0)

    async def resize(self, size: WindowSize) -> None:
        with suppress(TunnelClosed):
            await self._tunnel.send_json(Kind.RESIZE, size.model_dump())

    async def _feed(self, source: AsyncIterable[bytes] | None) -> None:
        if source is None:
            return
        try:
            async for data in source:
                await self._tunnel.write(data)
            await self._tunnel.send(Kind.EOF)
        except TunnelClosed:
            pass
        except Exception:
            # No EOF, which would pass off half the input as all of it.
            self._tunnel.close()
            raise


@asynccontextmanager
async def start(dialer: Dialer, job_id: str, **fields: Any) -> AsyncIterator[RemoteSession]:
    """`fields` are those of an `ExecRequest`."""
    request = _checked(ExecRequest, fields)
    async with dialer.tunnel(await dialer.running(job_id), request) as tunnel:
        yield RemoteSession(tunnel)


@asynccontextmanager
async def connect(
    dialer: Dialer, job_id: str, port: int, rank: int = 0
) -> AsyncIterator[RemoteSession]:
    request = _checked(PortRequest, {"port": port, "rank": rank})
    async with dialer.tunnel(await dialer.running(job_id), request) as tunnel:
        yield RemoteSession(tunnel)


async def run(
    dialer: Dialer, job_id: str, command: object, rank: int = 0, stdin: bytes | None = None
) -> ExecResult:
    out, err = bytearray(), bytearray()

    async def source() -> AsyncIterator[bytes]:
        yield stdin or b""

    async with start(dialer, job_id, command=command, rank=rank, stdin=bool(stdin)) as remote:
        code = await remote.relay(source() if stdin else None, into(out), into(err))
    return ExecResult(exit_code=code, stdout=bytes(out), stderr=bytes(err))


def into(buffer: bytearray, max_bytes: int | None = None) -> Sink:
    """With `max_bytes`, only that many of the last bytes are kept."""

    async def keep(data: bytes) -> None:
        buffer.extend(data)
        if max_bytes is not None:
            del buffer[: max(len(buffer) - max_bytes, 0)]

    return keep


def _checked(model: type[_Request], fields: dict[str, Any]) -> _Request:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise InvalidInput([str(each) for each in problems_of(error, model)]) from None
