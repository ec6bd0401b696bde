"""Every entry of the queue is carried out, refused aloud or kept, and the worker lives."""

import asyncio
import pickle

import pytest
from redis.exceptions import ConnectionError

from broker.model.commands import MAX_COMMAND_BYTES
from broker.store.keys import ARQ_PAYLOAD
from tests.ledger.bench import command, payload
from tests.support.waiting import eventually_async
from workers.intake.dispatch import Dispatcher
from workers.ledger.command_log import CommandLog

ONE_JOB = {"jobs": [{"run": "true"}]}
JUNK = {
    "text": (b"hello", "not JSON"),
    "pickle": (pickle.dumps({"f": "launch", "a": [1]}), "not JSON"),
    "list": (b"[1]", "not an arq job"),
    "mistyped f": (payload(7, command(ONE_JOB)), "not an arq job"),
    "two arguments": (payload("launch", 1, a=[1, 2]), "not an arq job"),
    "no payload": (None, "no payload"),
    "oversize": (b" " * (MAX_COMMAND_BYTES + 1), "larger than the limit"),
    "unknown function": (payload("explode", command({})), "no function 'explode'"),
    "other queue's": (payload("secret_put", command({})), "no function 'secret_put'"),
    "no envelope": (payload("launch", None), "must be a map"),
    "bad owner": (payload("launch", command(ONE_JOB, owner="a\nb")), "owner"),
    "bad body": (payload("launch", command({}) | {"body": "{"}), "body: Invalid JSON"),
    "bad job": (payload("launch", command({"jobs": [{"rnu": "x"}]})), "unknown field"),
    "bad index": (payload("launch", command({"jobs": [{"shared": 3}]})), "no such index"),
}


async def assert_refused_and_passed(bench, words):
    job = await bench.ada.submit({"run": "true"})
    assert [each.id async for each in bench.ada.jobs()] == [job.id]
    await bench.drain()
    [refusal] = await bench.events("command.refused")
    assert refusal.reason == "InvalidCommand"
    assert words in refusal.message
    assert await bench.states(job.id) == ["queued"]
    assert await bench.redis.keys(f"{ARQ_PAYLOAD}{bench.prefix}*") == []


@pytest.mark.parametrize("name", JUNK)
async def test_junk_is_refused(bench, name):
    content, words = JUNK[name]
    await bench.push(content)
    await assert_refused_and_passed(bench, words)


async def test_an_id_that_is_not_utf8_is_refused(bench):
    await bench.redis.zadd(bench.keys.commands, {b"\xff\xfe": 1})
    await assert_refused_and_passed(bench, "not UTF-8")


async def test_a_payload_of_the_wrong_redis_type_is_refused(bench):
    await bench.redis.lpush(ARQ_PAYLOAD + await bench.push(None), "x")
    await assert_refused_and_passed(bench, "not a string")


async def test_a_cancel_gets_past_a_launch_of_the_wrong_redis_type(bench):
    spoilt = await bench.push(None, 2)
    await bench.redis.lpush(ARQ_PAYLOAD + spoilt, "x")
    await bench.redis.hset(bench.keys.inbox, "0" * 24, spoilt)
    await bench.push(payload("cancel", command({"ids": ["0" * 24]})))
    await bench.drain()
    assert [event.reason for event in await bench.events()] == ["NotFound", "InvalidCommand"]


@pytest.mark.parametrize(
    ("changes", "score"),
    [({"t": "x"}, 1), ({"et": "x"}, 1), ({"k": [1]}, 1), ({}, 0), ({}, "-inf"), ({}, 2.5)],
)
async def test_a_good_command_is_served_whatever_arqs_own_fields_say(bench, changes, score):
    await bench.push(payload("launch", command(ONE_JOB), **changes), score)
    await bench.drain()
    assert [event.type for event in await bench.events()] == ["job.queued"]


async def test_a_newer_version_waits_and_holds_nothing_up(bench):
    newer = await bench.push(payload("launch", command(ONE_JOB, version=2)))
    await bench.ada.submit({"run": "true"})
    await bench.drain(leaving=1)
    assert await bench.redis.zrange(bench.keys.commands, 0, -1) == [newer]
    assert await bench.redis.ttl(ARQ_PAYLOAD + newer) == -1
    assert [event.type for event in await bench.events()] == ["job.queued"]
    assert await (await bench.context()).claim()


async def test_a_command_that_comes_twice_acts_once(bench):
    for content in [payload("launch", command(ONE_JOB)), payload("launch", command({}))] * 2:
        await bench.push(content)
    await bench.drain()
    assert [event.type for event in await bench.events()] == ["job.queued", "command.refused"]


async def test_a_command_that_crashes_its_handler_is_set_aside(bench):
    served = []

    async def handler(given):
        if given.id == "bad":
            raise RuntimeError("hunter2")
        served.append(given.id)

    for name in ("bad", "good"):
        await bench.push(payload("launch", command(ONE_JOB, id=name)))
    await bench.drain(Dispatcher(CommandLog(bench.scripts), {"launch": handler}, {}).take)
    [refusal] = await bench.events()
    assert (refusal.reason, refusal.command_id, served) == ("HandlerCrashed", "bad", ["good"])
    assert "hunter2" not in refusal.message
    assert '"id":"bad"' in await bench.redis.lindex(f"{bench.prefix}:set-aside", 0)


async def test_an_outage_in_a_handler_keeps_the_command(bench):
    async def cut_off(_):
        raise ConnectionError

    job = await bench.ada.submit({"run": "true"})
    with pytest.raises(ConnectionError):
        async with bench.serving(cut_off) as task:
            await asyncio.wait_for(task, 10)
    await bench.drain()
    assert await bench.states(job.id) == ["queued"]


async def test_a_worker_stopped_in_a_handler_keeps_the_command(bench):
    entered = asyncio.Event()

    async def stuck(_):
        entered.set()
        await asyncio.Event().wait()

    job = await bench.ada.submit({"run": "true"})
    async with bench.serving(stuck):
        await asyncio.wait_for(entered.wait(), 10)
    await bench.drain()
    assert await bench.states(job.id) == ["queued"]


async def test_owners_take_turns(bench):
    for client, count in ((bench.ada, 6), (bench.bob, 2)):
        for number in range(count):
            await client.submit({"name": f"{client.owner}{number}"})
    await bench.drain()
    order = [event.name for event in await bench.events()]
    assert order == ["ada0", "ada1", "bob0", "ada2", "bob1", "ada3", "ada4", "ada5"]


async def test_two_workers_keep_the_order(bench):
    ids = [(await bench.ada.submit({"run": "true"})).id for _ in range(12)]

    async def all_admitted():
        return len(await bench.events()) >= len(ids)

    async with bench.serving(), bench.serving():
        await eventually_async(all_admitted)
    assert [event.job_id for event in await bench.events()] == ids


async def test_a_raw_launch_cannot_replace_a_keyed_job(bench):
    [first] = await bench.queued({"key": "k", "run": "old"})
    await bench.push(payload("launch", command({"jobs": [{"key": "k", "run": "new"}, {}]})))
    await bench.drain()
    [refusal] = await bench.events("command.refused")
    assert (refusal.reason, refusal.message[:15]) == ("KeyConflict", "left out 1 of 2")
    assert (await bench.ada.status(first)).spec["run"] == "old"
    assert len(await bench.events("job.queued")) == 2
