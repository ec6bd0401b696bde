"""Submitting, finding and listing jobs."""

import pytest

from broker.errors import CursorExpired, InvalidInput, KeyConflict, NotFound
from broker.model.identity import keyed_id
from tests.support.backend import Backend
from workers.ledger.jobs import JobsRequest

KEYED = {"key": "k", "run": "true", "envs": {"A": "1"}}


async def listed(client, **selector):
    return [job.id async for job in client.jobs(**selector)]


async def test_a_job_can_be_read_and_cancelled_with_no_worker(backend):
    spec = {"name": "a", "group": "g", "run": "true", "envs": {"A": "1"}}
    job = await backend.ada.submit(spec)
    status = await backend.ada.status(job.id)
    assert (status.state, status.spec, status.attempt) == ("submitted", spec, 0)
    assert await listed(backend.ada, state="submitted", group="g") == [job.id]
    assert (await backend.ada.cancel(job.id)).state == "submitted"
    await backend.drain()
    assert [event.type for event in await backend.events()] == ["job.queued", "job.cancelled"]
    assert (await backend.ada.status(job.id)).spec == spec


async def test_a_key_gives_the_job_as_it_stands(backend):
    async def resend():
        [_, job] = await backend.ada.submit_many([KEYED | {"key": "z", "envs": {"A": "2"}}, KEYED])
        return job.id, job.state, job.new

    first = await backend.ada.submit(KEYED)
    assert first.new
    assert await resend() == (first.id, "submitted", False)
    await backend.drain()
    assert await resend() == (first.id, "queued", False)
    await backend.ledger.cancel(JobsRequest("ada", [first.id]))
    assert await resend() == (first.id, "cancelled", False)
    assert await backend.redis.zcard(backend.keys.commands) == 0
    assert (await backend.bob.submit(KEYED)).id != first.id


@pytest.mark.parametrize("between", [0, 600])
@pytest.mark.parametrize("held_by", ["ledger", "inbox", "submission"])
async def test_nothing_is_sent_on_a_conflict(backend, held_by, between):
    jobs = [*[{}] * between, {}, KEYED | {"envs": {"A": "2"}}]
    if held_by == "submission":
        jobs.insert(0, KEYED)
    else:
        await backend.ada.submit(KEYED)
    if held_by == "ledger":
        await backend.drain()
    before = await listed(backend.ada)
    with pytest.raises(KeyConflict, match="'k'"):
        await backend.ada.submit_many(jobs)
    assert await listed(backend.ada) == before


async def test_a_job_given_twice_is_one_job(backend):
    jobs = await backend.ada.submit_many([KEYED, KEYED])
    assert [job.new for job in jobs] == [True, False]
    await backend.drain()
    assert [event.job_id for event in await backend.events()] == [jobs[1].id]


async def test_nothing_is_sent_if_a_late_job_is_invalid(backend):
    with pytest.raises(InvalidInput, match="job 601: rnu: unknown field"):
        await backend.ada.submit_many([*[{}] * 600, {"rnu": "x"}])
    assert await listed(backend.ada) == []


@pytest.mark.parametrize("newest_first", [False, True])
async def test_a_listing_has_each_job_once_while_jobs_move(backend, newest_first):
    ids = await backend.queued(*[{}] * 1100)
    for client in (backend.bob, backend.ada, backend.ada):
        ids += [job.id for job in await client.submit_many([{}] * 5)]
    listing = backend.ada.jobs(newest_first=newest_first)
    seen = [(await anext(listing)).id]
    await backend.drain()
    await backend.ledger.cancel(JobsRequest("ada", ids[:1100:3]))
    seen += [job.id async for job in listing]
    assert len(seen) == len(ids)
    assert set(seen) == set(ids)


async def test_listings_are_filtered(backend):
    started, grouped = await backend.queued({}, {"group": "g"})
    await (await backend.context()).claim()
    bobs = (await backend.bob.submit({"group": "g"})).id
    assert await listed(backend.ada, group="g") == [grouped, bobs]
    assert await listed(backend.ada, owner="ada", newest_first=True) == [grouped, started]
    assert await listed(backend.ada, context="east") == [started]
    assert await listed(backend.ada, state=["queued", "submitted"]) == [grouped, bobs]
    with pytest.raises(InvalidInput, match="Did you mean running"):
        await listed(backend.ada, state="runing")


async def test_the_unique_start_of_an_id_will_do(backend):
    by_start = {}
    for key in map(str, range(5000)):
        if (twin := by_start.setdefault(keyed_id("ada", key, {})[:4], key)) != key:
            break
    [admitted] = await backend.queued({"key": twin})
    waiting = (await backend.ada.submit({"key": key})).id
    for job_id in (admitted, waiting):
        assert (await backend.ada.status(job_id[:10].upper())).id == job_id
    for text, words in ((waiting[:4], "several"), (waiting[:3], "at least 4")):
        with pytest.raises(InvalidInput, match=words):
            await backend.ada.status(text)
    for text in ("0" * 24, "0" * 9, "train", "*", ""):
        with pytest.raises(NotFound):
            await backend.ada.status(text)


async def test_events_resume_after_a_cursor_and_never_skip(backend):
    ids = await backend.queued(*[{}] * 1005)
    events = await backend.events()
    assert [event.job_id for event in events] == ids
    assert [event async for event in backend.ada.events(events[1].id)] == events[2:]
    assert [event async for event in backend.ada.events(job=ids[7])] == [events[7]]
    following = backend.ada.events(events[-1].id, follow=True)
    [late] = await backend.queued()
    assert (await anext(following)).job_id == late
    await following.aclose()
    await backend.redis.xtrim(backend.keys.events, 5, approximate=False)
    with pytest.raises(CursorExpired):
        await anext(backend.ada.events(events[1].id))
    with pytest.raises(InvalidInput, match="not an event's id"):
        await anext(backend.ada.events("yesterday"))


async def test_two_prefixes_are_kept_apart(backend):
    async with Backend(backend.url, backend.prefix + "-b") as other:
        job = await other.ada.submit(KEYED | {"run": "other"})
        assert await backend.queued(KEYED) == [job.id]
        assert (await other.states(job.id), await other.events()) == (["submitted"], [])
        assert (await backend.ada.status(job.id)).spec["run"] == "true"
