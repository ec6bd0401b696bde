"""A loop that talks to Redis stops when it is cancelled, at whatever moment."""

import asyncio


async def test_a_cancellation_is_never_swallowed(backend):
    async def chatter():
        for _ in range(200):
            await backend.redis.ping()

    for turns in range(40):
        task = asyncio.create_task(chatter())
        await backend.redis.ping()
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()
