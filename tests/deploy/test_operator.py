"""What the operator does with the Redis of start.sh: people's users, a backup, and a restore."""

import json
import shutil
import subprocess
from contextlib import closing
from urllib.parse import urlsplit

import pytest
import redis

from broker import Client
from tests.support.requirements import require_programs
from tests.support.shipped_redis import ShippedRedis
from tests.support.waiting import eventually
from tests.support.workers import Installation


@pytest.fixture
def site(tmp_path):
    [program] = require_programs("redis-server")
    (data := tmp_path / "data").mkdir()
    server = ShippedRedis(program, tmp_path / "redis", arguments=["--dir", data], operator=True)
    with server, closing(Installation(server.url("client"), "broker", tmp_path)) as installation:

        def run(role, *arguments, code=0):
            done = installation.run(*arguments, BROKER_REDIS_URL=server.url(role))
            assert done.returncode == code, done.stderr
            return done.stdout + done.stderr * bool(code)

        yield server, installation, run


def test_a_person_is_revoked_at_once_and_for_good(site):
    server, _, run = site
    place = server.url("client").partition("@")[2]
    ada, bob, eve = (
        f"redis://{name}:{run('operator', 'redis-user', 'add', name, *more).strip()}@{place}"
        for name, *more in (["ada"], ["bob"], ["eve", "--read-only"])
    )
    assert "+acl" in run("worker", "redis-user", "add", "mallory", code=1)
    assert "own Redis users" in run("operator", "redis-user", "revoke", "broker-worker", code=2)
    with redis.Redis.from_url(bob) as connected:
        assert connected.ping()
        run("operator", "redis-user", "revoke", "bob")
        with pytest.raises(redis.ConnectionError):
            connected.ping()

    server.restart()
    assert run("operator", "redis-user", "list").split() == ["ada", "eve"]
    with pytest.raises(redis.AuthenticationError):
        redis.Redis.from_url(bob).ping()
    with Client(ada, owner="ada", prefix="broker") as client:
        assert client.submit({"run": "true"}).state == "submitted"
    for url, write in ((ada, "HSET broker:rules revision 9"), (eve, "ZADD broker:commands 1 x")):
        with redis.Redis.from_url(url) as store, pytest.raises(redis.exceptions.NoPermissionError):
            store.execute_command(*write.split())


def test_only_workers_change_the_rules_and_anyone_reads_them(site, tmp_path):
    _, _, run = site
    file = tmp_path / "rules.yaml"
    file.write_text("owners: {ada: {max_gpus: 8}, '010': {}}\nscheduling: {half_life: 2h}")
    for arguments in (("config", "apply", file), ("restore", "pause")):
        assert "Connect as broker-worker" in run("client", *arguments, code=1)
    assert '+ owners.ada: {"max_gpus":8}' in run("worker", "config", "apply", file)
    file.write_text(run("monitor", "config", "show"))
    assert "The rules are the same" in run("operator", "config", "apply", file)
    file.write_text("owners: {ada: {max_gpus: many}}")
    assert "rules.yaml" in run("worker", "config", "apply", file, code=2)
    assert json.loads(run("client", "config", "show", "--json"))["revision"] == 1


def test_a_backup_of_a_running_redis_is_restored_paused(site, cluster, tmp_path):
    server, installation, run = site
    redis_cli = require_programs("redis-server")[0].with_name("redis-cli")
    kept, unwanted = installation.client.submit_many([{"run": "true"}, {"run": "false"}])
    url, backup = urlsplit(server.url("operator")), tmp_path / "backup.rdb"
    subprocess.run(
        [redis_cli, "-p", str(url.port), "--user", url.username, "--rdb", backup],
        env={"REDISCLI_AUTH": url.password},
        check=True,
        timeout=60,
    )
    installation.client.submit({"run": "echo after the backup"})

    server.__exit__()
    shutil.rmtree(tmp_path / "data/appendonlydir")
    backup.rename(tmp_path / "data/appendonly.aof")
    server.__enter__()
    run("operator", "restore", "pause")
    cluster.add_node("node")
    worker = installation.start_worker(cluster, ready=False, BROKER_REDIS_URL=server.url("worker"))
    eventually(lambda: worker.logged("standing by: the installation is paused"))
    installation.until(kept, state="queued")
    shown = run("client", "restore", "show", "--json").splitlines()
    assert {json.loads(line)["id"] for line in shown} == {kept.id, unwanted.id}
    assert "paused" in run("client", "status", kept.id)
    installation.client.cancel(unwanted.id)
    assert not cluster.pods()

    run("operator", "restore", "resume")
    assert installation.client.wait(kept.id, 60).state == "succeeded"
    assert installation.client.status(unwanted.id).attempt == 0
