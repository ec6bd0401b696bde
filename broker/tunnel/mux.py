"""Carries all the tunnels of one client or worker over one Redis subscription."""

import asyncio
import secrets
import time
from contextlib import suppress
from typing import NamedTuple, NoReturn

from redis.asyncio import Redis
from redis.asyncio.client import PubSub
from redis.exceptions import RedisError

from broker.errors import BrokerError
from broker.store.address import Address
from broker.store.connection import explained
from broker.store.keys import Keys
from broker.tunnel.cipher import Cipher
from broker.tunnel.stream import SILENCE_SECONDS, Tunnel

_NAME_BYTES = 12
_HEARTBEAT_SECONDS = 1.0


class _Frame(NamedTuple):
    sender: bytes
    channel: str
    content: bytes


class TunnelMux:
    """Publishes its tunnels' frames, and hands each frame that arrives to its tunnel.

    It connects on first use and disconnects when idle. A failure ends only the tunnels that it has.
    Each end of a tunnel has an address: its mux's name, then a name of its own.
    """

    def __init__(self, address: Address) -> None:
        self._address = address
        self._keys = Keys(address.prefix)
        self._name = ""
        self._tunnels: dict[bytes, Tunnel] = {}
        self._outgoing: list[_Frame] = []
        self._posted, self._flushed = asyncio.Event(), asyncio.Event()
        self._used_at = 0.0
        self._task: asyncio.Task[None] | None = None
        self._listening: asyncio.Future[BrokerError | None] | None = None

    async def new_address(self) -> str:
        self._used_at = time.monotonic()
        if self._task is None or self._listening is None or self._task.done():
            self._name = secrets.token_hex(_NAME_BYTES)
            self._listening = asyncio.get_running_loop().create_future()
            self._task = asyncio.create_task(self._run(self._listening))
        if failure := await asyncio.shield(self._listening):
            raise failure
        return self._name + secrets.token_hex(_NAME_BYTES)

    def connect(self, own: str, peer: str, cipher: Cipher) -> Tunnel:
        own_name, peer_name = bytes.fromhex(own)[_NAME_BYTES:], bytes.fromhex(peer)[_NAME_BYTES:]
        channel = self._keys.tunnel(peer[: 2 * _NAME_BYTES])

        def post(frame: bytes) -> None:
            self._outgoing.append(_Frame(own_name, channel, peer_name + frame))
            self._flushed.clear()
            self._posted.set()

        tunnel = self._tunnels[own_name] = Tunnel(cipher, post)
        tunnel.closed.add_done_callback(lambda _: self._tunnels.pop(own_name, None))
        if not (self._name and own.startswith(self._name)):
            tunnel.close("the connection to Redis was lost")
        return tunnel

    async def close(self) -> None:
        if self._task is None or self._task.done():
            return
        for tunnel in list(self._tunnels.values()):
            tunnel.close()
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._flushed.wait(), 1)
        finally:
            self._task.cancel()
        await asyncio.wait([self._task])

    async def _run(self, listening: asyncio.Future[BrokerError | None]) -> None:
        failure = BrokerError("the connection to Redis was closed")
        redis = Redis.from_pool(self._address.pool(timeout=SILENCE_SECONDS, decode=False))
        self._outgoing = []
        self._flushed.set()
        try:
            async with redis, redis.pubsub() as subscription, asyncio.TaskGroup() as tasks:
                await subscription.subscribe(self._keys.tunnel(self._name))
                if not await subscription.get_message(timeout=SILENCE_SECONDS):
                    raise TimeoutError
                listening.set_result(None)
                loops = [tasks.create_task(self._receive(subscription))]
                loops.append(tasks.create_task(self._send(redis)))
                await self._send_heartbeats()
                for loop in loops:
                    loop.cancel()
                self._task = None
        except* (RedisError, OSError) as errors:
            failure = explained(errors.exceptions[0], self._address)
        finally:
            if not listening.done():
                listening.set_result(failure)
            if self._listening is listening:
                self._name = ""
                for tunnel in list(self._tunnels.values()):
                    tunnel.close("the connection to Redis was lost")

    async def _send_heartbeats(self) -> None:
        while time.monotonic() - self._used_at < 2 * SILENCE_SECONDS:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            for tunnel in list(self._tunnels.values()):
                self._used_at = time.monotonic()
                tunnel.heartbeat()

    async def _receive(self, subscription: PubSub) -> NoReturn:
        """Never waits for a tunnel's reader, so that nothing piles up in Redis."""
        while True:
            message = await subscription.get_message(timeout=SILENCE_SECONDS / 2)
            content = message["data"] if message and message["type"] == "message" else b""
            if tunnel := self._tunnels.get(content[:_NAME_BYTES]):
                tunnel.deliver(content[_NAME_BYTES:])

    async def _send(self, redis: Redis) -> NoReturn:
        while True:
            await self._posted.wait()
            self._posted.clear()
            frames, self._outgoing = self._outgoing, []
            async with redis.pipeline(transaction=False) as pipeline:
                for frame in frames:
                    pipeline.publish(frame.channel, frame.content)
                listeners = await pipeline.execute()
            for frame, count in zip(frames, listeners, strict=True):
                if not count and (tunnel := self._tunnels.get(frame.sender)):
                    tunnel.close("the other end has gone")
            if not self._outgoing:
                self._flushed.set()
