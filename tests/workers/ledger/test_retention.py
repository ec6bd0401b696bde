"""Trimming what has ended, and only that."""

import time

import pytest

from broker import CursorExpired, NotFound, Refused
from tests.ledger.bench import command, payload
from workers.config.settings import Retention
from workers.ledger.lease import register

FOR_EVER = 10**8


async def trim(bench, **periods):
    kept = dict.fromkeys([*Retention.model_fields, "commands"], FOR_EVER) | periods
    steps = 1
    while await bench.scripts.run("retention_trim", **kept):
        steps += 1
    return steps


async def kinds_of_keys(bench):
    keys = await bench.redis.keys(f"{bench.prefix}:*")
    return {key.split(":")[1] for key in keys}


async def test_ended_jobs_go_in_small_steps_and_leave_nothing_behind(bench):
    east = await bench.context()
    spec = {"run": "true", "group": "g", "queue_timeout": "1h"}
    ids = await bench.queued(*[spec] * 250, spec | {"key": "k"})
    for job in await east.claim(251):
        await east.end(job)

    assert await trim(bench, jobs=0) == 3
    assert [job.key async for job in bench.ada.jobs()] == ["k"]
    assert (await bench.ada.status(ids[-1])).spec["run"] == "true"
    assert not (await bench.ada.submit(spec | {"key": "k"})).new

    await trim(bench, keys=0)
    with pytest.raises(NotFound):
        await bench.ada.status(ids[-1])
    lasting = {"meta", "owners", "contexts", "context", "lease", "usage", "events", "handled"}
    assert await kinds_of_keys(bench) == lasting | {"tallies"}
    assert (await bench.ada.submit({"key": "k", "run": "other"})).new


async def test_nothing_that_a_live_job_needs_is_trimmed(bench):
    east, west = await bench.context(), await bench.context("west")
    first, silent, running, waiting, dependent = await bench.queued(
        {"name": "first"}, {}, {}, {}, {"after": ["first"]}
    )
    await east.claim()
    await west.claim()
    await east.claim()
    await east.end(first)
    await west.end(silent)
    await west.lease.release()

    await trim(bench, jobs=0, keys=0, events=0)
    states = await bench.states(first, silent, running, waiting, dependent)
    assert states == ["succeeded", "succeeded", "starting", "queued", "queued"]
    await bench.scripts.run("timers_run")
    assert await east.claim(2) == [waiting, dependent]


async def test_events_are_trimmed_by_age_and_number_and_readers_are_told(bench):
    await bench.queued(*[{}] * 2500)
    events = await bench.events()
    assert await trim(bench, max_events=100) == 3
    assert await bench.events() == events[-100:]
    with pytest.raises(CursorExpired):
        await anext(bench.ada.events(after=events[-102].id))

    await trim(bench, events=0)
    await bench.queued()
    assert [event.seq async for event in bench.ada.events(after=events[-1].id)] == [1]


async def test_a_command_too_old_to_be_remembered_cannot_be_replayed(bench):
    launch = command({"jobs": [{}]}, time=int(time.time()) - 5)
    await bench.push(payload("launch", launch))
    await bench.drain()
    [job] = [job.id async for job in bench.ada.jobs()]
    await bench.ledger.change("cancel", "ada", [job], admin=False)
    await trim(bench, jobs=0, commands=0)
    assert "handled" not in await kinds_of_keys(bench)

    await bench.push(payload("launch", launch))
    await bench.drain()
    assert [job async for job in bench.ada.jobs()] == []
    assert "too old" in (await bench.events("command.refused"))[0].message


async def test_a_newer_format_is_refused_and_left_alone(bench):
    await bench.redis.hset(bench.keys.meta, "format", 2)
    with pytest.raises(Refused, match="format 2"):
        await register(bench.redis, bench.prefix, ["east"])
    with pytest.raises(Refused, match="Upgrade"):
        await bench.ada.submit({})
    assert await kinds_of_keys(bench) == {"meta"}
