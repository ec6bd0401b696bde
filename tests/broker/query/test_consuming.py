"""Consumer groups."""

import asyncio

import pytest

from broker import Client, CursorExpired, InvalidInput


async def unread(bench, group="g", *, ack=False, **options):
    events = [event async for event in bench.ada.consume(group, **options)]
    if ack:
        await bench.ada.ack(group, *events)
    return [event.job_id for event in events]


async def trim(bench, keep):
    await bench.redis.xtrim(bench.keys.events, keep, approximate=False)


async def test_a_restarted_service_gets_what_it_had_not_acknowledged(bench):
    ids = await bench.queued(*[{}] * 250)
    with Client(bench.url, owner="ada", prefix=bench.prefix) as client:
        events = client.consume("g")
        first, _, third = next(events), next(events), next(events)
        client.ack("g", first, third.id)
    assert await unread(bench, ack=True) == [ids[1], *ids[3:]]
    assert await unread(bench) == []
    assert await unread(bench, "another") == ids


async def test_consumers_share_a_groups_events(bench):
    ids = await bench.queued(*[{}] * 150)
    await anext(bench.ada.consume("g", consumer="one"))
    assert await unread(bench, consumer="two") == ids[100:]
    assert await unread(bench, consumer="one") == ids[:100]


async def test_following_starts_before_there_is_any_event(bench):
    events = bench.ada.consume("g", follow=True)
    for _ in range(2):
        waiting = asyncio.ensure_future(anext(events))
        [job_id] = await bench.queued()
        assert (await asyncio.wait_for(waiting, 30)).job_id == job_id
    await events.aclose()


@pytest.mark.parametrize("lost", ["unacknowledged", "undelivered", "before the first read"])
@pytest.mark.parametrize("keep", [0, 1])
async def test_a_gap_is_an_error_until_it_is_skipped(bench, lost, keep):
    if lost != "before the first read":
        await bench.queued()
    await unread(bench, ack=lost != "unacknowledged")
    ids = await bench.queued({}, {})
    if lost == "unacknowledged":
        await unread(bench)
    await trim(bench, keep)
    for _ in range(2):
        with pytest.raises(CursorExpired):
            await unread(bench)
    assert await unread(bench, skip_expired=True, ack=True) == ids[2 - keep :]
    later = await bench.queued()
    assert await unread(bench) == later


async def test_trimming_what_was_acknowledged_or_came_before_the_group_is_no_gap(bench):
    await bench.queued({}, {})
    await trim(bench, 0)
    assert await unread(bench) == []
    for _ in range(3):
        ids = await bench.queued({}, {})
        await trim(bench, 2)
        assert await unread(bench, ack=True) == ids


async def test_a_group_needs_a_name(bench):
    with pytest.raises(InvalidInput, match="name"):
        await unread(bench, "")
