"""Trimming what has ended, and only that."""

import time

import pytest

from broker import CursorExpired, NotFound, Refused
from tests.support.backend import command, payload
from tests.support.retention import kinds_of_keys, trim
from workers.ledger.jobs import JobsRequest
from workers.ledger.lease import register


async def test_ended_jobs_go_in_small_steps_and_leave_nothing_behind(backend):
    east = await backend.context()
    spec = {"run": "true", "group": "g", "queue_timeout": "1h"}
    ids = await backend.queued(*[spec] * 250, spec | {"key": "k"})
    for job in await east.claim(251):
        await east.end(job)

    assert await trim(backend, jobs=0) == 3
    assert [job.key async for job in backend.ada.jobs()] == ["k"]
    assert (await backend.ada.status(ids[-1])).spec["run"] == "true"
    assert not (await backend.ada.submit(spec | {"key": "k"})).new

    await trim(backend, keys=0)
    with pytest.raises(NotFound):
        await backend.ada.status(ids[-1])
    lasting = {"meta", "owners", "contexts", "context", "lease", "usage", "events", "handled"}
    assert await kinds_of_keys(backend) == lasting | {"tallies", "emptied"}
    assert (await backend.ada.submit({"key": "k", "run": "other"})).new


async def test_nothing_that_a_live_job_needs_is_trimmed(backend):
    east, west = await backend.context(), await backend.context("west")
    first, silent, running, waiting, dependent = await backend.queued(
        {"name": "first"}, {}, {}, {}, {"after": ["first"]}
    )
    await east.claim()
    await west.claim()
    await east.claim()
    await east.end(first)
    await west.end(silent)
    await west.lease.release()

    await trim(backend, jobs=0, keys=0, events=0)
    states = await backend.states(first, silent, running, waiting, dependent)
    assert states == ["succeeded", "succeeded", "starting", "queued", "queued"]
    await backend.scripts.run("timers_run")
    assert await east.claim(2) == [waiting, dependent]


async def test_events_are_trimmed_by_age_and_number_and_readers_are_told(backend):
    await backend.queued(*[{}] * 2500)
    events = await backend.events()
    assert await trim(backend, max_events=100) == 3
    assert await backend.events() == events[-100:]
    with pytest.raises(CursorExpired):
        await anext(backend.ada.events(after=events[-102].id))

    await trim(backend, events=0)
    await backend.queued()
    assert [event.seq async for event in backend.ada.events(after=events[-1].id)] == [1]


async def test_a_command_too_old_to_be_remembered_cannot_be_replayed(backend):
    launch = command({"jobs": [{}]}, time=int(time.time()) - 5)
    await backend.push(payload("launch", launch))
    await backend.drain()
    [job] = [job.id async for job in backend.ada.jobs()]
    await backend.ledger.cancel(JobsRequest("ada", [job]))
    await trim(backend, jobs=0, commands=0)
    assert "handled" not in await kinds_of_keys(backend)

    await backend.push(payload("launch", launch))
    await backend.drain()
    assert [job async for job in backend.ada.jobs()] == []
    assert "too old" in (await backend.events("command.refused"))[0].message


async def test_a_newer_format_is_refused_and_left_alone(backend):
    await backend.redis.hset(backend.keys.meta, "format", 2)
    with pytest.raises(Refused, match="format 2"):
        await register(backend.redis, backend.prefix, ["east"])
    with pytest.raises(Refused, match="Upgrade"):
        await backend.ada.submit({})
    assert await kinds_of_keys(backend) == {"meta"}
