"""Our changes to redis-py's pools and connections."""

import asyncio
import ssl
import time
from contextlib import suppress
from functools import cache
from typing import Any

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, ConnectionPool
from redis.asyncio.connection import AbstractConnection, SSLConnection
from redis.asyncio.sentinel import SentinelConnectionPool, SentinelManagedConnection
from redis.exceptions import RedisError, ResponseError

MAX_UNCHECKED_IDLE_SECONDS = 1.0
_SENTINEL_POLL_SECONDS = 1.0
_MAX_PING_SECONDS = 2.0


class _IdleCheckingPool(ConnectionPool):
    """A pool that pings a connection that has been idle, before it is used again.

    A NAT or a proxy can drop an idle connection and tell neither end. redis-py's own health check
    would wait out the whole socket timeout for its answer.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._idle_since: dict[AbstractConnection, float] = {}

    async def release(self, connection: AbstractConnection) -> None:
        self._idle_since[connection] = time.monotonic()
        await super().release(connection)

    async def ensure_connection(self, connection: AbstractConnection) -> None:
        now = time.monotonic()
        idle = now - self._idle_since.pop(connection, now)
        if connection.is_connected and idle > MAX_UNCHECKED_IDLE_SECONDS:
            await _disconnect_if_silent(connection)
        await super().ensure_connection(connection)


class DirectPool(_IdleCheckingPool, BlockingConnectionPool):
    """Connections to one Redis."""


class SentinelPool(_IdleCheckingPool, SentinelConnectionPool):
    """Connections to the primary that the Sentinels name."""


async def _disconnect_if_silent(connection: AbstractConnection) -> None:
    try:
        async with asyncio.timeout(min(_MAX_PING_SECONDS, (connection.socket_timeout or 30) / 4)):
            await connection.send_command("PING")
            await connection.read_response()
    except ResponseError:
        pass  # A refusal is an answer too.
    except (RedisError, OSError):
        await connection.disconnect(nowait=True)


class _Connection(AbstractConnection):
    async def connect(self) -> None:
        if isinstance(self, SSLConnection):
            # Python 3.13 began to refuse private authorities that redis-cli and Python 3.12
            # accept, for lack of optional extensions. The chain and the name are still checked.
            self.ssl_context.get().verify_flags &= ~ssl.VERIFY_X509_STRICT
        await super().connect()  # type: ignore[no-untyped-call]

    async def send_packed_command(self, command: Any, check_health: bool = True) -> None:
        """redis-py sends with `wait_for`, which on Python 3.11 can swallow a cancellation."""
        task = asyncio.current_task()
        before = task.cancelling() if task else 0
        await super().send_packed_command(command, check_health)
        if task and task.cancelling() > before:
            # Or the next user of this connection would read this command's answer.
            await self.disconnect(nowait=True)
            raise asyncio.CancelledError


def adapt_connections(pool: ConnectionPool) -> None:
    """Adds our changes to whichever class of connection the URL has chosen."""
    kind: type = pool.connection_class
    pool.connection_class = with_mixin(_Connection, kind)


@cache
def with_mixin(mixin: type, kind: type) -> type:
    return type(kind.__name__, (mixin, kind), {})


class FailoverConnection(SentinelManagedConnection):
    """A connection that stops waiting for a primary once the Sentinels name another.

    A lost machine closes no connection, so redis-py would wait out its whole timeout.
    """

    async def read_response(self, *args: Any, **kwargs: Any) -> Any:
        try:
            async with asyncio.timeout(None) as limit:
                watcher = asyncio.create_task(self._expire_after_failover(limit))
                try:
                    return await super().read_response(*args, **kwargs)
                finally:
                    watcher.cancel()
        except TimeoutError:
            await self.disconnect(nowait=True)
            raise exceptions.ConnectionError("The Sentinels have named another primary") from None

    async def _expire_after_failover(self, limit: asyncio.Timeout) -> None:
        pool, task = self.connection_pool, asyncio.current_task()
        primary = (self.host, self.port)
        # redis-py can swallow a cancellation.
        while task and not task.cancelling():
            if primary != (self.host, self.port):
                limit.reschedule(0)
                return
            await asyncio.sleep(_SENTINEL_POLL_SECONDS)
            with suppress(exceptions.RedisError, OSError):
                primary = await pool.sentinel_manager.discover_master(pool.service_name)
