"""Connects this process's stdin, stdout and terminal to a command in a job."""

import asyncio
import os
import signal
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import TypeVar

from broker.cli.reading import run_with_reader
from broker.model.access import WindowSize
from broker.query.following import Follower
from broker.query.jobs import JobReader
from broker.remote.access import RemoteAccess
from broker.remote.session import RemoteSession, Sink
from broker.store.address import owner_of
from broker.store.connection import DEFAULT_TIMEOUT, Connection
from broker.tunnel.stream import CHUNK

_T = TypeVar("_T")
_STDIN, _STDOUT, _STDERR = 0, 1, 2


class Left(Exception):
    """The user has typed the key that leaves a terminal."""


def run_with_access(redis_url: str | None, work: Callable[[RemoteAccess], Awaitable[_T]]) -> _T:
    """Runs `work` in an event loop, with a way to open tunnels to jobs."""

    async def run(connection: Connection, reader: JobReader) -> _T:
        follower = Follower(connection, reader)
        access = RemoteAccess(connection, reader, follower, owner_of(None), None, DEFAULT_TIMEOUT)
        try:
            return await work(access)
        finally:
            await access.close()
            await follower.close()

    return run_with_reader(redis_url, run)


async def attach(remote: RemoteSession, *, stdin: bool = True, leave_key: bytes = b"") -> int:
    """Raises `Left` once `leave_key` is typed."""
    typed = _input(leave_key) if stdin else None
    return await remote.relay(typed, _output(_STDOUT), _output(_STDERR))


def window_size() -> WindowSize:
    for descriptor in (_STDOUT, _STDIN):
        with suppress(OSError):
            columns, rows = os.get_terminal_size(descriptor)
            if columns and rows:
                return WindowSize(columns=columns, rows=rows)
    return WindowSize(columns=80, rows=24)


@contextmanager
def raw_terminal(remote: RemoteSession) -> Iterator[None]:
    """Every key goes to the job, Ctrl-C included, and so does each change of size."""
    import termios
    import tty

    loop, resizes = asyncio.get_running_loop(), set[asyncio.Task[None]]()

    def resized() -> None:
        resizes.add(task := loop.create_task(remote.resize(window_size())))
        task.add_done_callback(resizes.remove)

    before = termios.tcgetattr(_STDIN)
    tty.setraw(_STDIN, termios.TCSADRAIN)
    loop.add_signal_handler(signal.SIGWINCH, resized)
    # Or the terminal would be left raw.
    loop.add_signal_handler(signal.SIGTERM, signal.raise_signal, signal.SIGINT)
    try:
        yield
    finally:
        loop.remove_signal_handler(signal.SIGWINCH)
        loop.remove_signal_handler(signal.SIGTERM)
        termios.tcsetattr(_STDIN, termios.TCSADRAIN, before)


async def _input(leave_key: bytes) -> AsyncIterator[bytes]:
    """On a thread that does not hold up the exit. The loop cannot wait on a plain file."""
    loop, queue = asyncio.get_running_loop(), asyncio.Queue[bytes](1)

    def read() -> None:
        data = b"."
        with suppress(RuntimeError, CancelledError):
            while data:
                try:
                    data = os.read(_STDIN, CHUNK)
                except OSError:
                    data = b""
                asyncio.run_coroutine_threadsafe(queue.put(data), loop).result()

    threading.Thread(target=read, daemon=True).start()
    while data := await queue.get():
        if leave_key and leave_key in data:
            raise Left
        yield data


def _output(descriptor: int) -> Sink:
    def write(data: bytes) -> None:
        while data:
            data = data[os.write(descriptor, data) :]

    # Off the loop, so that a reader who pauses does not look dead to the worker.
    return lambda data: asyncio.to_thread(write, data)
