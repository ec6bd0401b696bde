"""Consumer groups."""

import asyncio

import pytest

from broker import Client, CursorExpired, InvalidInput


async def unread(backend, group="g", *, ack=False, **options):
    events = [event async for event in backend.ada.consume(group, **options)]
    if ack:
        await backend.ada.ack(group, *events)
    return [event.job_id for event in events]


async def trim(backend, keep):
    await backend.redis.xtrim(backend.keys.events, keep, approximate=False)


async def test_a_restarted_service_gets_what_it_had_not_acknowledged(backend):
    ids = await backend.queued(*[{}] * 250)
    with Client(backend.url, owner="ada", prefix=backend.prefix) as client:
        events = client.consume("g")
        first, _, third = next(events), next(events), next(events)
        client.ack("g", first, third.id)
    assert await unread(backend, ack=True) == [ids[1], *ids[3:]]
    assert await unread(backend) == []
    assert await unread(backend, "another") == ids


async def test_consumers_share_a_groups_events(backend):
    ids = await backend.queued(*[{}] * 150)
    await anext(backend.ada.consume("g", consumer="one"))
    assert await unread(backend, consumer="two") == ids[100:]
    assert await unread(backend, consumer="one") == ids[:100]


async def test_following_starts_before_there_is_any_event(backend):
    events = backend.ada.consume("g", follow=True)
    for _ in range(2):
        waiting = asyncio.ensure_future(anext(events))
        [job_id] = await backend.queued()
        assert (await asyncio.wait_for(waiting, 30)).job_id == job_id
    await events.aclose()


@pytest.mark.parametrize("lost", ["unacknowledged", "undelivered", "before the first read"])
@pytest.mark.parametrize("keep", [0, 1])
async def test_a_gap_is_an_error_until_it_is_skipped(backend, lost, keep):
    if lost != "before the first read":
        await backend.queued()
    await unread(backend, ack=lost != "unacknowledged")
    ids = await backend.queued({}, {})
    if lost == "unacknowledged":
        await unread(backend)
    await trim(backend, keep)
    for _ in range(2):
        with pytest.raises(CursorExpired):
            await unread(backend)
    assert await unread(backend, skip_expired=True, ack=True) == ids[2 - keep :]
    later = await backend.queued()
    assert await unread(backend) == later


async def test_trimming_what_was_acknowledged_or_came_before_the_group_is_no_gap(backend):
    await backend.queued({}, {})
    await trim(backend, 0)
    assert await unread(backend) == []
    for _ in range(3):
        ids = await backend.queued({}, {})
        await trim(backend, 2)
        assert await unread(backend, ack=True) == ids


async def test_a_group_needs_a_name(backend):
    with pytest.raises(InvalidInput, match="name"):
        await unread(backend, "")
