"""Long computations share the event loop."""

import asyncio
import time

from workers.time_slices import take_turn


async def compute(owner, steps, done):
    for _ in range(steps):
        await take_turn(owner)
        time.sleep(0.004)
        done.append(owner)


async def test_owners_take_turns_however_many_tasks_each_has():
    done = []
    await asyncio.gather(*(compute("ada", 3, done) for _ in range(10)), compute("bob", 3, done))
    assert done[:8].count("bob") == 3


async def test_other_work_runs_between_slices_and_a_cancelled_waiter_blocks_nobody():
    done = []
    tasks = [asyncio.create_task(compute(owner, 20, done)) for owner in ("ada", "bob", "eve")]
    for _ in range(5):
        await asyncio.sleep(0)
    assert len(done) <= 3
    tasks.pop(1).cancel()
    await asyncio.gather(*tasks)
    assert done.count("ada") == done.count("eve") == 20
