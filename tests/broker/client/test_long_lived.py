"""A client outlives its connections, its event loop and its process."""

import asyncio
import gc
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import redis

from broker import AsyncClient, Client, Timeout
from broker.store.pools import MAX_UNCHECKED_IDLE_SECONDS
from tests.support.proxies import RedisProxy
from tests.support.waiting import eventually
from workers.ledger.jobs import JobsRequest


def test_an_idle_connection_that_was_dropped_silently_is_replaced(redis_url, prefix):
    # Waiting out this timeout would fail the test.
    with RedisProxy(redis_url) as nat, Client(nat.url, prefix=prefix, timeout=3600) as client:
        job = client.submit({})
        nat.forget()
        time.sleep(MAX_UNCHECKED_IDLE_SECONDS)
        assert client.status(job.id).state == "submitted"


async def test_a_wait_outlasts_a_connection_that_is_dropped_silently(backend):
    [job_id] = await backend.queued()
    with RedisProxy(backend.url) as nat:
        async with AsyncClient(nat.url, prefix=backend.prefix, timeout=4) as client:
            states = client.watch([job_id])
            assert (await anext(states)).state == "queued"
            nat.forget()
            await backend.ledger.cancel(JobsRequest("ada", [job_id]))
            assert (await anext(states)).state == "cancelled"


def test_one_async_client_serves_many_event_loops(redis_url, prefix):
    client = AsyncClient(f"{redis_url}?client_name={prefix}", owner="ada", prefix=prefix)

    async def work():
        jobs = await asyncio.gather(*(client.submit({}) for _ in range(3)))
        waits = [client.wait(job.id, timeout=0.05) for job in jobs]
        return [type(each) for each in await asyncio.gather(*waits, return_exceptions=True)]

    assert asyncio.run(work()) == asyncio.run(work()) == [Timeout] * 3
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(asyncio.run, [work(), work()])) == [[Timeout] * 3] * 2

    gc.disable()  # Each loop closes its own connections.
    try:
        with redis.Redis.from_url(redis_url) as admin:
            eventually(lambda: prefix not in {each["name"] for each in admin.client_list()})
    finally:
        gc.enable()
    asyncio.run(client.close())


FORKS = """
import gc, multiprocessing, os, sys
from broker import BrokerError, Client

client = Client(sys.argv[1], owner="ada", prefix=sys.argv[2], timeout=3600)
first = client.submit({"name": "parent"})
begun = client.watch([first.id])
next(begun)

def submit(name):
    return client.status(client.submit({"name": name}).id).name

with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(submit, "abcd") == list("abcd")

if not (child := os.fork()):
    try:
        next(begun)
    except BrokerError as error:
        assert "before a fork" in str(error)
        submit("child")
    client.close()
    del client, begun
    gc.collect()
    sys.exit()
assert os.waitpid(child, 0)[1] == 0

print(*sorted(job.name for job in client.jobs()))
"""


def test_a_client_works_on_both_sides_of_a_fork(redis_url, prefix):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORKS, redis_url, prefix]
    done = subprocess.run(command, capture_output=True, text=True, timeout=90)
    assert (done.stderr, done.stdout) == ("", "a b c child d parent\n")
