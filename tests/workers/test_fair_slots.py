import asyncio

from workers.fair_slots import FairSlots


async def test_no_slot_is_lost_with_a_waiter_that_is_cancelled_before_or_as_it_gets_one():
    slots = FairSlots(1)
    await slots.acquire("ada")
    early, late, kept = (asyncio.create_task(slots.acquire("bob")) for _ in range(3))
    await asyncio.sleep(0)
    early.cancel()
    slots.release()
    late.cancel()
    await asyncio.wait_for(kept, 5)
    extra = asyncio.create_task(slots.acquire("ada"))
    await asyncio.sleep(0)
    assert not extra.done()
    slots.release()
    await asyncio.wait_for(extra, 5)
