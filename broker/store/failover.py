"""Leaving a master that has gone silent, as soon as the Sentinels name another."""

import asyncio
from contextlib import suppress
from typing import Any

from redis.asyncio.sentinel import SentinelManagedConnection
from redis.exceptions import RedisError

_ASK_EVERY_SECONDS = 1.0


class FollowsFailover(SentinelManagedConnection):
    """A lost machine closes no connection, so redis-py would wait out its whole timeout."""

    async def read_response(self, *args: Any, **kwargs: Any) -> Any:
        lookout = asyncio.create_task(self._hang_up_once_replaced())
        try:
            return await super().read_response(*args, **kwargs)
        finally:
            lookout.cancel()

    async def _hang_up_once_replaced(self) -> None:
        pool, task = self.connection_pool, asyncio.current_task()
        # redis-py can swallow a cancellation.
        while task and not task.cancelling():
            await asyncio.sleep(_ASK_EVERY_SECONDS)
            with suppress(RedisError, OSError):
                master = await pool.sentinel_manager.discover_master(pool.service_name)
                if master != (self.host, self.port) and self._writer:
                    self._writer.transport.abort()
                    return
