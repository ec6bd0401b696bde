import asyncio

from pytest import approx

from tests.support.virtual import in_virtual_time
from workers.monitoring.loop_lag import TICK_SECONDS, LoopLag


def stall(seconds):
    loop = asyncio.get_running_loop()
    earlier = loop.time
    loop.time = lambda: earlier() + seconds


@in_virtual_time
async def test_each_stall_shows_for_five_minutes_unless_a_worse_one_hides_it():
    lag = LoopLag()
    measuring = asyncio.create_task(lag.measure())
    await asyncio.sleep(1)
    assert lag.worst < TICK_SECONDS
    stall(4)
    await asyncio.sleep(100)
    stall(2)
    await asyncio.sleep(195)
    assert lag.worst == approx(4, abs=TICK_SECONDS * 1.1)
    await asyncio.sleep(10)
    assert lag.worst == approx(2, abs=TICK_SECONDS * 1.1)
    await asyncio.sleep(100)
    assert lag.worst < TICK_SECONDS
    measuring.cancel()
