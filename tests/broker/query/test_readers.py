"""The store's readers on fakeredis, over records written by hand."""

import json

import pytest
from fakeredis import FakeAsyncRedis, FakeServer

from broker import CursorExpired, InvalidInput, NotFound
from broker.query.events import START, event_pages
from broker.query.jobs import JobReader
from broker.query.listing import Listing, Selector
from broker.store.address import Address
from broker.store.connection import Connection

A, B, C = "abcd" + "0" * 20, "abcd" + "1" * 20, "f" * 24


@pytest.fixture
async def store(monkeypatch):
    redis = FakeAsyncRedis(server=FakeServer(), decode_responses=True, protocol=2)
    monkeypatch.setattr(Address, "connect", lambda *_, **__: redis)
    connection = Connection(Address("unix:///unused", "p"), 1)
    keys = connection.keys
    jobs = [(A, "ada", "failed"), (B, "bob", "succeeded"), (C, "ada", "succeeded")]
    for order, (job_id, owner, state) in enumerate(jobs, 1):
        fields = {
            "state": state,
            "about": json.dumps({"owner": owner}),
            "plan": json.dumps(
                {
                    "order": order,
                    "queued_at": order,
                    "line": "l",
                    "spec": "s",
                    "params": {"N": str(order)},
                }
            ),
            "exit_code": "0",
            "result": '{"loss": 0.5}',
        }
        await redis.hset(keys.job(job_id), mapping=fields)
        await redis.zadd(keys.by_state(state, owner), {job_id: order})
        await redis.sadd(keys.owners, owner)
        await redis.sadd(keys.ids(job_id), job_id)
        await redis.xadd(keys.events, {"event": job_id}, f"{order}-0")
    yield connection
    await connection.close()


async def test_a_hash_becomes_a_job(store):
    [job] = await JobReader(store).require([B])
    assert (job.owner, job.exit_code, job.attempt) == ("bob", 0, 0)
    assert (job.params, job.result) == ({"N": "2"}, {"loss": 0.5})
    with pytest.raises(NotFound):
        await JobReader(store).require([B, "0" * 24])


async def test_only_a_unique_start_resolves(store):
    assert await JobReader(store).resolve("ABCD1") == B
    with pytest.raises(InvalidInput, match="several"):
        await JobReader(store).resolve("abcd")


@pytest.mark.parametrize(
    ("selector", "expected"),
    [(Selector(), [A, B, C]), (Selector("ada"), [A, C]), (Selector(states=["succeeded"]), [B, C])],
)
async def test_indexes_are_merged_in_order_of_arrival(store, selector, expected):
    pages = Listing(store, JobReader(store), selector).oldest_first()
    assert [job.id async for page in pages for job in page] == expected


async def test_a_cursor_resumes_until_it_is_trimmed(store):
    async def after(cursor):
        return [text async for page in event_pages(store, cursor, follow=False) for text in page]

    assert await after("1-0") == [B, C]
    await store.redis.xtrim(store.keys.events, 1, approximate=False)
    assert await after(START) == [C]
    with pytest.raises(CursorExpired):
        await after("1-0")
