"""Every entry of the queue is carried out, refused aloud or kept, and the worker lives."""

import asyncio
import pickle

import pytest
from redis.exceptions import ConnectionError

from broker.model.commands import MAX_COMMAND_BYTES
from broker.store.keys import ARQ_PAYLOAD
from tests.support.backend import command, payload
from tests.support.waiting import eventually_async
from workers.config.live import LiveSettings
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


async def assert_refused_and_passed(backend, words):
    job = await backend.ada.submit({"run": "true"})
    assert [each.id async for each in backend.ada.jobs()] == [job.id]
    await backend.drain()
    [refusal] = await backend.events("command.refused")
    assert refusal.reason == "InvalidCommand"
    assert words in refusal.message
    assert await backend.states(job.id) == ["queued"]
    assert await backend.redis.keys(f"{ARQ_PAYLOAD}{backend.prefix}*") == []


@pytest.mark.parametrize("name", JUNK)
async def test_junk_is_refused(backend, name):
    content, words = JUNK[name]
    await backend.push(content)
    await assert_refused_and_passed(backend, words)


async def test_an_id_that_is_not_utf8_is_refused(backend):
    await backend.redis.zadd(backend.keys.commands, {b"\xff\xfe": 1})
    await assert_refused_and_passed(backend, "not UTF-8")


async def test_a_payload_of_the_wrong_redis_type_is_refused(backend):
    await backend.redis.lpush(ARQ_PAYLOAD + await backend.push(None), "x")
    await assert_refused_and_passed(backend, "not a string")


async def test_a_cancel_gets_past_a_launch_of_the_wrong_redis_type(backend):
    spoilt = await backend.push(None, 2)
    await backend.redis.lpush(ARQ_PAYLOAD + spoilt, "x")
    await backend.redis.hset(backend.keys.inbox, "0" * 24, spoilt)
    await backend.push(payload("cancel", command({"ids": ["0" * 24]})))
    await backend.drain()
    assert sorted(e.reason for e in await backend.events()) == ["InvalidCommand", "NotFound"]


@pytest.mark.parametrize(
    ("changes", "score"),
    [({"t": "x"}, 1), ({"et": "x"}, 1), ({"k": [1]}, 1), ({}, 0), ({}, "-inf"), ({}, 2.5)],
)
async def test_a_good_command_is_served_whatever_arqs_own_fields_say(backend, changes, score):
    await backend.push(payload("launch", command(ONE_JOB), **changes), score)
    await backend.drain()
    assert [event.type for event in await backend.events()] == ["job.queued"]


async def test_a_newer_version_waits_and_holds_nothing_up(backend):
    newer = await backend.push(payload("launch", command(ONE_JOB, version=3)))
    await backend.ada.submit({"run": "true"})
    await backend.drain(leaving=1)
    assert await backend.redis.zrange(backend.keys.commands, 0, -1) == [newer]
    assert await backend.redis.ttl(ARQ_PAYLOAD + newer) == -1
    assert [event.type for event in await backend.events()] == ["job.queued"]
    assert await (await backend.context()).claim()


async def test_a_command_that_comes_twice_acts_once(backend):
    for content in [payload("launch", command(ONE_JOB)), payload("launch", command({}))] * 2:
        await backend.push(content)
    await backend.drain()
    assert [event.type for event in await backend.events()] == ["job.queued", "command.refused"]


async def test_a_command_that_crashes_its_handler_is_set_aside(backend):
    served = []

    async def handler(given):
        if given.id == "bad":
            raise RuntimeError("hunter2")
        served.append(given.id)

    for name in ("bad", "good"):
        await backend.push(payload("launch", command(ONE_JOB, id=name)))
    dispatcher = Dispatcher(CommandLog(backend.scripts), LiveSettings(backend.settings))
    dispatcher.handlers["launch"] = handler
    await backend.drain(dispatcher.dispatch)
    [refusal] = await backend.events("command.")
    assert (refusal.reason, refusal.command_id, served) == ("HandlerCrashed", "bad", ["good"])
    assert "hunter2" not in refusal.message
    assert '"id":"bad"' in await backend.redis.lindex(f"{backend.prefix}:set-aside", 0)


async def test_an_outage_in_a_handler_keeps_the_command(backend):
    async def cut_off(_):
        raise ConnectionError

    job = await backend.ada.submit({"run": "true"})
    with pytest.raises(ConnectionError):
        async with backend.serving(cut_off) as task:
            await asyncio.wait_for(task, 10)
    await backend.drain()
    assert await backend.states(job.id) == ["queued"]


async def test_a_worker_stopped_in_a_handler_keeps_the_command(backend):
    entered = asyncio.Event()

    async def stuck(_):
        entered.set()
        await asyncio.Event().wait()

    job = await backend.ada.submit({"run": "true"})
    async with backend.serving(stuck):
        await asyncio.wait_for(entered.wait(), 10)
    await backend.drain()
    assert await backend.states(job.id) == ["queued"]


async def test_a_commands_lock_lasts_seconds_so_that_a_dead_worker_frees_it(backend):
    lifetime = asyncio.Future()
    arq_id = await backend.push(payload("launch", command(ONE_JOB)))

    async def read_lock(_):
        lifetime.set_result(await backend.redis.pttl(f"arq:in-progress:{arq_id}"))

    async with backend.serving(read_lock):
        assert 0 < await asyncio.wait_for(lifetime, 10) <= 3000


async def test_owners_take_turns(backend):
    for client, count in ((backend.ada, 6), (backend.bob, 2)):
        for number in range(count):
            await client.submit({"name": f"{client.owner}{number}"})
    await backend.drain()
    order = [event.name for event in await backend.events()]
    assert sorted(order, key=lambda name: name[:3]) == sorted(order)
    assert len(order) == 8
    assert order.index("bob1") < order.index("ada5")


async def test_two_workers_keep_the_order(backend):
    ids = [(await backend.ada.submit({"run": "true"})).id for _ in range(12)]

    async def all_admitted():
        return len(await backend.events()) >= len(ids)

    async with backend.serving(), backend.serving():
        await eventually_async(all_admitted)
    assert [event.job_id for event in await backend.events()] == ids


async def test_a_raw_launch_cannot_replace_a_keyed_job(backend):
    [first] = await backend.queued({"key": "k", "run": "old"})
    await backend.push(payload("launch", command({"jobs": [{"key": "k", "run": "new"}, {}]})))
    await backend.drain()
    [refusal] = await backend.events("command.refused")
    assert (refusal.reason, refusal.message[:15]) == ("KeyConflict", "left out 1 of 2")
    assert (await backend.ada.status(first)).spec["run"] == "old"
    assert len(await backend.events("job.queued")) == 2
