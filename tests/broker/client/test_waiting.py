"""Waiting for jobs, and the blocking client."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from broker import Client
from broker.errors import BrokerError, NotFound, Timeout
from tests.support.backend import Backend
from tests.support.waiting import eventually_async
from workers.ledger.jobs import JobsRequest
from workers.sandbox.redis_server import RedisServer


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path / "redis") as started:
        yield started


async def blocked(backend):
    return (await backend.redis.info("clients"))["blocked_clients"]


@pytest.mark.parametrize("timeout", [0, 0.05])
async def test_a_timeout_spares_the_job_and_does_not_apply_to_an_ended_one(backend, timeout):
    [job] = await backend.queued()
    with pytest.raises(Timeout, match=job):
        await backend.ada.wait(job, timeout)
    assert await backend.states(job) == ["queued"]
    await backend.ledger.cancel(JobsRequest("ada", [job]))
    assert (await backend.ada.wait(job, timeout)).state == "cancelled"
    with pytest.raises(NotFound):
        await backend.ada.wait("0" * 24, timeout)


async def test_watch_tells_each_state(backend):
    job = (await backend.ada.submit({})).id
    east = await backend.context()
    watch = backend.ada.watch([job], 20)
    states = [(await anext(watch)).state]
    for step in (backend.drain, east.claim, lambda: east.end(job)):
        await step()
        states.append((await anext(watch)).state)
    assert states == ["submitted", "queued", "starting", "succeeded"]
    assert await anext(watch, None) is None


async def test_thousands_of_jobs_are_followed_over_one_connection(server):
    async with Backend(server.url, "broker") as backend:
        ids = await backend.queued(*[{}] * 2000)
        waits = [asyncio.create_task(backend.ada.wait_many(ids[n::20], 60)) for n in range(20)]
        await eventually_async(lambda: blocked(backend))
        assert await blocked(backend) == 1
        await backend.ledger.cancel(JobsRequest("ada", ids))
        for n, jobs in enumerate(await asyncio.gather(*waits)):
            assert [(job.id, job.state) for job in jobs] == [(id, "cancelled") for id in ids[n::20]]


async def test_a_wait_outlives_a_crash_of_redis(server):
    async with Backend(server.url, "broker") as backend:
        [job] = await backend.queued()
        wait = asyncio.create_task(backend.ada.wait(job, 30))
        await eventually_async(lambda: blocked(backend))
        await asyncio.to_thread(server.kill)
        await asyncio.to_thread(server.start)
        async with Backend(server.url, "broker") as after:
            await after.ledger.cancel(JobsRequest("ada", [job]))
        assert (await wait).state == "cancelled"


def test_one_client_serves_many_threads(redis_url, prefix):
    with Client(redis_url, owner="ada", prefix=prefix) as client, ThreadPoolExecutor(8) as pool:
        jobs = list(pool.map(lambda n: client.submit({"name": n}), range(40)))
        names = pool.map(lambda job: client.status(job.id).name, jobs)
        assert list(names) == [str(n) for n in range(40)]
    with pytest.raises(BrokerError, match="closed"):
        client.submit({})


async def test_the_blocking_client_works_inside_a_running_loop(redis_url, prefix):
    with Client(redis_url, owner="ada", prefix=prefix) as client:
        client.submit({"name": "a"})
        client.submit_many({"name": job.name + "2"} for job in client.jobs())
        assert [job.name for job in client.jobs()] == ["a", "a2"]


async def test_closing_the_client_ends_another_threads_wait_with_our_own_error(server):
    async with Backend(server.url, "broker") as backend:
        with Client(server.url, owner="ada", prefix="broker") as client:
            wait = asyncio.create_task(asyncio.to_thread(client.wait, client.submit({}).id, 20))
            await eventually_async(lambda: blocked(backend))
        with pytest.raises(BrokerError, match="closed"):
            await wait
