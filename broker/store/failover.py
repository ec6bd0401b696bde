"""Leaving a master that has gone silent, as soon as the Sentinels name another."""

import asyncio
from contextlib import suppress
from typing import Any

from redis import exceptions
from redis.asyncio.sentinel import SentinelManagedConnection

_ASK_EVERY_SECONDS = 1.0


class FollowsFailover(SentinelManagedConnection):
    """A lost machine closes no connection, so redis-py would wait out its whole timeout."""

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
            await asyncio.sleep(_ASK_EVERY_SECONDS)
            with suppress(exceptions.RedisError, OSError):
                primary = await pool.sentinel_manager.discover_master(pool.service_name)
