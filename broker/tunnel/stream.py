"""One tunnel: ordered messages in both directions, with flow control by credit."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import orjson

from broker.errors import Unreachable
from broker.tunnel.cipher import Cipher, FrameLost

WINDOW = 1024 * 1024
"""The bytes that may be on their way or unread. No more than this ever waits in Redis."""
CHUNK = 64 * 1024
SILENCE_SECONDS = 20.0
# So that empty messages fill the window too.
_OVERHEAD = 128


class Kind(IntEnum):
    """The type of a message, which is its first byte."""

    CREDIT = 0
    CLOSE = 1
    REQUEST = 2
    DATA = 3
    STDERR = 4
    EOF = 5
    RESIZE = 6
    LINES = 7
    END = 8


class Message(NamedTuple):
    """One decrypted message."""

    kind: int
    payload: bytes

    def json(self) -> Any:
        return orjson.loads(self.payload)


class TunnelClosed(Unreachable):
    """The tunnel is closed, and all that came through it has been read."""


class Tunnel:
    """One end of an encrypted stream between a client and a worker.

    `post` hands a frame to Redis. Any number of tasks may send, and one may receive.
    """

    def __init__(self, cipher: Cipher, post: Callable[[bytes], None]) -> None:
        self.closed: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        """Why, once it is."""
        self._cipher = cipher
        self._post = post
        self._unread: deque[Message] = deque()
        self._arrival, self._room = asyncio.Event(), asyncio.Event()
        self._sent = self._credited = 0
        self._arrived = self._taken = self._reported = 0
        self._last_frame_at = time.monotonic()

    @property
    def full(self) -> bool:
        return self._sent - self._credited >= WINDOW

    async def send(self, kind: Kind, payload: bytes = b"") -> None:
        while self.full and not self.closed.done():
            self._room.clear()
            await self._room.wait()
        if self.closed.done():
            raise self._closed_error()
        self._sent += len(payload) + _OVERHEAD
        self._emit(kind, payload)

    async def send_json(self, kind: Kind, value: object) -> None:
        await self.send(kind, orjson.dumps(value))

    async def write(self, data: bytes, kind: Kind = Kind.DATA) -> None:
        for start in range(0, len(data), CHUNK):
            await self.send(kind, data[start : start + CHUNK])

    async def receive(self) -> Message:
        while not self._unread:
            if self.closed.done():
                raise self._closed_error()
            self._arrival.clear()
            await self._arrival.wait()
        message = self._unread.popleft()
        self._taken += len(message.payload) + _OVERHEAD
        if self._taken - self._reported >= WINDOW // 4:
            self._send_credit()
        return message

    def close(self, why: str = "it was closed") -> None:
        if self.closed.done():
            return
        if self._peer_knows_it():
            self._emit(Kind.CLOSE, b"")
        self.closed.set_result(why)
        self._arrival.set()
        self._room.set()

    def deliver(self, frame: bytes) -> None:
        try:
            plain = self._cipher.open(frame)
        except FrameLost:
            self.close("Redis lost some of its data")
            return
        if not plain:
            return
        self._last_frame_at = time.monotonic()
        message = Message(plain[0], plain[1:])
        if message.kind == Kind.CREDIT:
            self._credited = min(int.from_bytes(message.payload), self._sent)
            self._room.set()
        elif message.kind == Kind.CLOSE:
            self.close("the other end closed it")
        elif self._arrived - self._taken >= WINDOW or len(plain) > 4 * WINDOW:
            self.close("the other end sent more than it may")
        else:
            self._arrived += len(message.payload) + _OVERHEAD
            self._unread.append(message)
            self._arrival.set()

    def heartbeat(self) -> None:
        """Called every so often. A repeated credit is the sign of life."""
        if time.monotonic() - self._last_frame_at > SILENCE_SECONDS:
            self.close("the other end went silent")
        elif self._peer_knows_it():
            self._send_credit()

    def _peer_knows_it(self) -> bool:
        """The client sends first, and would drop a frame that came sooner."""
        return bool(self._sent or self._arrived)

    def _send_credit(self) -> None:
        self._reported = self._taken
        self._emit(Kind.CREDIT, self._taken.to_bytes(8))

    def _emit(self, kind: Kind, payload: bytes) -> None:
        if not self.closed.done():
            self._post(self._cipher.seal(bytes([kind]) + payload))

    def _closed_error(self) -> TunnelClosed:
        return TunnelClosed(f"The tunnel to the job broke: {self.closed.result()}.")
