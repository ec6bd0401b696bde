"""What logs may take from Redis, and for how long."""

import signal
import subprocess
import sys
from functools import partial

import pytest
import redis

from broker.tunnel.stream import WINDOW
from tests.support.backend import Backend
from tests.support.jobs import job, no_pod_is_left
from tests.support.logs import texts
from tests.support.waiting import eventually
from workers.config.settings import Retention
from workers.ledger.logs import LogLedger

TRIMMED = ["--- The log is no longer kept: retention has removed it."]


@pytest.fixture
def store(redis_url):
    with redis.Redis.from_url(redis_url, decode_responses=True) as opened:
        yield opened


def test_a_noisy_job_and_stalled_readers_take_little_and_hold_nothing_up(
    installation, client, cluster, store
):
    def published():
        return store.info("stats")["total_net_input_bytes"]

    noisy = client.submit(job("while :; do head -c 600000 /dev/urandom | base64; sleep 0.02; done"))
    installation.until(noisy, state="running")
    before = published()
    # One stops taking lines. The other stops altogether, so that Redis holds what is sent to it.
    idle = client.logs(noisy.id, follow=True)
    next(idle)
    command = [sys.executable, "-m", "broker", "logs", "-f", noisy.id]
    with subprocess.Popen(
        command, env=installation.environment(), stdout=subprocess.PIPE
    ) as frozen:
        try:
            assert frozen.stdout.readline()
            frozen.send_signal(signal.SIGSTOP)
            others = client.submit_many([job(f"echo {n}") for n in range(5)])
            ended = client.wait_many([each.id for each in others], 30)
            assert {each.state for each in ended} == {"succeeded"}
            # The node has dropped its first 5 MB.
            files = partial(cluster.plane.folder.glob, "agent/logs/*/main/*")
            eventually(lambda: any(int(each.name) >= 2 for each in files()))
            assert WINDOW < published() - before < 4 * WINDOW
            client.cancel(noisy.id)
            no_pod_is_left(cluster)
        finally:
            frozen.kill()
    assert sum("The log is cut here" in each for each in texts(client, noisy)) == 1
    assert store.memory_usage(f"{installation.prefix}:logs:{noisy.id}") < 100_000


def test_the_oldest_tails_make_room(installation, cluster, store):
    cluster.add_node("a")
    installation.start_worker(cluster, settings={"retention": {"max_log_bytes": 35_000}})
    client, sent = installation.client, []
    for _ in range(3):
        sent.append(client.submit(job("head -c 10000 /dev/urandom | base64; exit 1")))
        client.wait(sent[-1].id, 30)
        assert len(client.status(sent[-1].id).last_lines) == 20
    assert texts(client, sent[0]) == TRIMMED
    assert client.status(sent[0].id).last_lines == []
    assert [len(texts(client, each)) for each in sent[1:]] == [176, 176]
    assert 25_000 < int(store.hget(f"{installation.prefix}:meta", "log_bytes")) <= 35_000


@pytest.mark.parametrize("period", ["logs", "jobs"])
async def test_tails_go_with_age_or_with_their_job(redis_url, prefix, store, period):
    async with Backend(redis_url, prefix) as backend:
        east = await backend.context()
        [job_id] = await backend.queued({})
        await east.claim()
        await east.end(job_id)
        ledger = LogLedger(east.lease.scripts, 10**6)
        for _ in range(2):
            await ledger.save(job_id, 1, 0, "x" * 600)
        await backend.scripts.run("retention_trim", **Retention().model_dump(), commands=10**6)
        assert store.hget(f"{prefix}:meta", "log_bytes") == "1000"

        await backend.scripts.run(
            "retention_trim", **Retention(**{period: 0}).model_dump(), commands=10**6
        )
        if period == "jobs":
            await ledger.save(job_id, 1, 1, "too late")
        assert store.keys(f"{prefix}:log*") == []
        assert store.hget(f"{prefix}:meta", "log_bytes") == "0"
