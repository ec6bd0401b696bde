"""Redis goes away, fills up, moves or forgets. The same worker process goes on."""

import signal
from contextlib import ExitStack, closing, suppress

import pytest
import redis

from broker.errors import Refused
from tests.support.checks import QUICK, Probe, events_of
from tests.support.jobs import job, no_pod_is_left, path_of, pod_of
from tests.support.proxies import RedisProxy
from tests.support.requirements import require_programs
from tests.support.waiting import eventually
from tests.support.workers import Installation
from workers.sandbox import programs
from workers.sandbox.folders import private_folder
from workers.sandbox.ports import ReservedPort
from workers.sandbox.processes import Process
from workers.sandbox.redis_server import RedisServer


@pytest.fixture
def server():
    require_programs("redis-server")
    with private_folder() as folder, RedisServer(folder) as started:
        yield started


@pytest.fixture
def installation(server, prefix, tmp_path):
    with closing(Installation(server.url, prefix, tmp_path)) as started:
        yield started


def ask(url, *command):
    with redis.Redis.from_url(url, decode_responses=True, socket_timeout=10) as connection:
        return connection.execute_command(*command)


def ends_unheard(probe, cluster):
    probe.gate.open()
    eventually(lambda: pod_of(cluster, probe)["status"]["phase"] == "Succeeded")


def test_redis_is_killed_cut_off_and_full(installation, cluster, server):
    cluster.add_node("gpu-1", gpus=1)
    with RedisProxy(server.url) as wire:
        worker = installation.start_worker(cluster, settings=QUICK, BROKER_REDIS_URL=wire.url)
        throughout = Probe(installation, "throughout")
        killed, cut, full, last = (
            Probe(installation, name, gpus="L4:1") for name in ("killed", "cut", "full", "last")
        )

        killed.running()
        server.kill()
        ends_unheard(killed, cluster)
        server.start()

        cut.running()
        wire.cut()
        ends_unheard(cut, cluster)
        installation.until(cut, state="running", stale=True)
        wire.mend()

        full.running()
        ask(server.url, "CONFIG", "SET", "maxmemory", 1)
        with pytest.raises(Refused, match=r"Redis is full.*raise maxmemory"):
            installation.client.submit(job(name="refused"))
        ends_unheard(full, cluster)
        eventually(lambda: worker.logged("Redis is full"))
        [context] = installation.client.contexts()
        assert (context.ready, context.message[:13]) == (False, "Redis is full")
        assert {installation.client.status(each.id).reason for each in (throughout, last)} == {
            "RedisFull"
        }
        ask(server.url, "CONFIG", "SET", "maxmemory", 0)

        for probe in (killed, cut, full, last, throughout):
            probe.succeeds_once()
        assert len(list(installation.client.jobs())) == 5
        no_pod_is_left(cluster)


def test_redis_is_emptied_while_pods_run(installation, cluster, server):
    cluster.add_node("gpu-1", gpus=1)
    installation.start_worker(cluster, settings=QUICK)
    forgotten = Probe(installation, "forgotten", gpus="L4:1")
    forgotten.running()
    path = path_of(pod_of(cluster, forgotten))

    ask(server.url, "FLUSHALL")
    [event] = eventually(lambda: events_of(installation, "context.unknown_pod"))
    assert path.rpartition("/")[2] in event.message
    waiting = Probe(installation, "waiting", gpus="L4:1")
    Probe(installation, "beside").succeeds_once()
    assert "deletionTimestamp" not in cluster.get(path)["metadata"]
    assert installation.client.status(waiting.id).state == "queued"

    cluster.delete(path)
    waiting.succeeds_once()
    no_pod_is_left(cluster)
    assert forgotten.gate.runs == ["1"]


def start_sentinel(stack, master, folder):
    reserved = ReservedPort()
    folder.mkdir()
    (folder / "sentinel.conf").write_text(
        f"bind 127.0.0.1\nport {reserved.number}\n"
        f"sentinel monitor main 127.0.0.1 {master.port} 2\n"
        f"sentinel auth-pass main {master.password}\n"
        "sentinel down-after-milliseconds main 1000\nsentinel failover-timeout main 2000\n"
    )
    command = [programs.find("redis-server"), folder / "sentinel.conf", "--sentinel"]
    stack.callback(Process(command, cwd=folder, log=folder / "log").kill)
    return reserved


def knows_all(sentinel):
    with suppress(redis.ConnectionError):
        answer = ask(f"redis://{sentinel}", "SENTINEL", "MASTER", "main")
        facts = dict(zip(answer[::2], answer[1::2], strict=True))
        return (facts["num-slaves"], facts["num-other-sentinels"]) == ("1", "2")


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "silent"])
def test_sentinels_fail_over(cluster, server, prefix, tmp_path, blow):
    cluster.add_node("gpu-1")
    ask(server.url, "CONFIG", "SET", "repl-diskless-sync-delay", 0)
    with ExitStack() as stack:
        stack.callback(server.kill)
        follow = ["--replicaof", "127.0.0.1", str(server.port), "--masterauth", server.password]
        replica = RedisServer(stack.enter_context(private_folder()), follow)
        replica.password = server.password
        replica.url = server.url.replace(f":{server.port}/", f":{replica.port}/")
        stack.enter_context(replica)
        eventually(lambda: ask(replica.url, "ROLE")[3] == "connected")
        ports = [start_sentinel(stack, server, tmp_path / f"sentinel-{n}") for n in range(3)]
        sentinels = [f"127.0.0.1:{port.number}" for port in ports]
        url = f"redis+sentinel://:{server.password}@{','.join(sentinels)}/main"
        eventually(lambda: all(map(knows_all, sentinels)))
        installation = stack.enter_context(closing(Installation(url, prefix, tmp_path)))
        installation.start_worker(cluster, settings=QUICK)
        before = Probe(installation, "before")
        before.running()
        written = ask(server.url, "ROLE")[1]
        eventually(lambda: ask(replica.url, "ROLE")[4] >= written)

        server.process.send_signal(blow)
        during = Probe(installation, "during")

        for probe in (before, during):
            probe.succeeds_once()
        assert ask(replica.url, "ROLE")[0] == "master"
        no_pod_is_left(cluster)
