"""The copy of a group, held to what Redis has."""

import pytest

from broker.dashboard import group_cache
from broker.dashboard.group_cache import Group, GroupCache, Row
from broker.dashboard.group_page import plot_of, rows_of, summary_of
from broker.model.identity import digest
from broker.query.comparing import Sort
from broker.query.jobs import JobReader
from broker.store.address import Address
from broker.store.connection import Connection


@pytest.fixture
async def states(backend, redis_url):
    connection = Connection(Address.resolve(redis_url, backend.prefix), 10)
    cache = GroupCache(connection, JobReader(connection))

    async def read():
        async with cache.read("g") as group:
            return dict(summary_of(group)["states"]), group.complete

    yield read
    await connection.close()


async def test_it_is_read_in_parts_and_then_follows_every_change(backend, states, monkeypatch):
    monkeypatch.setattr(group_cache, "_PAGE", 4)
    monkeypatch.setattr(group_cache, "_READING_SECONDS", 0)
    assert await states() == ({}, True)
    east, keys = await backend.context(), backend.keys
    ids = await backend.queued(*[{"run": "true", "group": "g"}] * 6, {"run": "true"})
    assert [await states() for _ in range(2)] == [({"queued": 4}, False), ({"queued": 6}, True)]

    monkeypatch.setattr(group_cache, "_READING_SECONDS", 60)
    await east.claim()
    await east.end(ids[0], "succeeded")
    assert await states() == ({"succeeded": 1, "queued": 5}, True)
    await backend.redis.zrem(keys.by_group("g"), ids[0])
    assert await states() == ({"queued": 5}, True)
    await east.claim()
    await east.end(ids[1], "failed")
    await backend.queued({"run": "true"})
    await backend.redis.xtrim(keys.events, 1, approximate=False)
    assert await states() == ({"failed": 1, "queued": 4}, True)


def test_a_thinned_plot_keeps_both_ends_and_every_value_of_the_param():
    group = Group()
    for n in range(10_000):
        values = {"params.A": str(n % 10), "params.SAME": "1", "result.loss": n, "result.tag": "x"}
        group.put(Row(digest(n), "run", "ada", "succeeded", (), values))
    summary = summary_of(group)
    assert (summary["params"], summary["numeric"]) == (["params.A"], ["result.loss"])
    _, xs, ys = zip(*plot_of(group, "params.A", "result.loss")["points"], strict=True)
    assert (len(set(xs)), min(ys), max(ys)) == (10, 0, 9999) and len(ys) < 1200
    assert rows_of(group, Sort.parse("-result.loss"), ())[0].values["result.loss"] == 9999
