"""What `broker check` and a worker say of other versions of Redis."""

import json
import os
from contextlib import closing

import pytest
import redis

from tests.support import versions
from tests.support.checks import QUICK, is_refused
from tests.support.shipped_redis import DEPLOY, ShippedRedis
from tests.support.versions import fetch
from tests.support.waiting import eventually
from tests.support.workers import Installation
from workers.sandbox.redis_server import RedisServer

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def errors_of_check(site, cluster, url):
    done = site.run("check", "--json", clusters=[cluster], BROKER_REDIS_URL=url)
    findings = json.loads(done.stdout.splitlines()[0])["findings"]
    errors = [f"{e['problem']}: {e['remedy']}" for e in findings if e["severity"] == "error"]
    assert done.returncode == bool(errors), done.stdout
    return errors


def server_of(package, folder, monkeypatch):
    monkeypatch.setenv("PATH", str(fetch("redis-server", package).parent), prepend=os.pathsep)
    return RedisServer(folder / "redis")


@pytest.mark.parametrize(
    ("package", "name"), [(versions.OLDEST_REDIS, "Redis 7.0"), (versions.VALKEY, "Valkey")]
)
def test_release_1s_users_are_found_and_replacing_them_saves_the_jobs(
    package, name, release_1_source, cluster, tmp_path
):
    program, old = fetch("redis-server", package), release_1_source / "deploy/redis"
    with (
        ShippedRedis(program, tmp_path / "redis", old) as server,
        closing(Installation(server.url("client"), "broker", tmp_path)) as site,
    ):
        [error] = errors_of_check(site, cluster, server.url("worker"))
        assert all(words in error for words in (name, "users.conf", "before you restart Redis"))
        worker = site.start_worker(cluster, BROKER_REDIS_URL=server.url("worker"))
        assert "users.conf" in worker.logged("Redis may lose jobs")[0]["problem"]
        site.client.drain_context(cluster.name)
        cluster.add_node("node-1")
        job = site.until(site.client.submit({"run": "true"}), state="queued")

        server.deploy = DEPLOY
        server.restart()
        assert site.client.status(job.id).state == "queued"
        assert errors_of_check(site, cluster, server.url("worker")) == []
        stranger = redis.Redis.from_url(f"redis://{server.url('client').partition('@')[2]}")
        with stranger, pytest.raises(redis.AuthenticationError):
            stranger.ping()


def test_release_1s_users_are_no_fault_on_the_newest_redis(release_1_source, cluster, tmp_path):
    program, old = fetch("redis-server", versions.NEWEST_REDIS), release_1_source / "deploy/redis"
    with (
        ShippedRedis(program, tmp_path / "redis", old) as server,
        closing(Installation(server.url("client"), "broker", tmp_path)) as site,
    ):
        assert errors_of_check(site, cluster, server.url("worker")) == []
        job = site.client.submit({})
        server.restart()
        assert site.client.status(job.id).state == "submitted"


def test_users_of_ones_own_are_judged_by_the_default_users_rights(cluster, tmp_path, monkeypatch):
    with server_of(versions.OLDEST_REDIS, tmp_path, monkeypatch) as server:
        url = f"redis://own:secret@127.0.0.1:{server.port}"
        with redis.Redis.from_url(server.url) as admin:
            admin.execute_command("ACL", "SETUSER", "own", "on", ">secret", "~*", "&*", "+@all")
        with closing(Installation(url, "broker", tmp_path)) as site, redis.from_url(url) as admin:
            admin.execute_command("ACL", "SETUSER", "default", "off", "-@write")
            [error] = errors_of_check(site, cluster, url)
            assert "user default off ~* &* +@all" in error


def test_an_older_redis_is_refused_by_name(cluster, tmp_path, monkeypatch):
    with (
        server_of(versions.UNSUPPORTED_REDIS, tmp_path, monkeypatch) as server,
        closing(Installation(server.url, "broker", tmp_path)) as site,
    ):
        [error] = errors_of_check(site, cluster, server.url)
        assert error.startswith("Redis 6.2.")
        is_refused(
            site.run("worker", clusters=[cluster]), "is not supported. To fix it, use Redis 7"
        )


def test_the_oldest_redis_can_be_read_while_it_is_full(cluster, tmp_path, monkeypatch):
    with (
        server_of(versions.OLDEST_REDIS, tmp_path, monkeypatch) as server,
        closing(Installation(server.url, "broker", tmp_path)) as site,
        redis.Redis.from_url(server.url) as admin,
    ):
        cluster.add_node("node-1")
        site.start_worker(cluster, settings=QUICK).stop()
        job = site.client.submit({"run": "true"})
        admin.config_set("maxmemory", 1)
        worker = site.start_worker(cluster, settings=QUICK, ready=False)
        eventually(lambda: worker.logged("Redis is full"))
        assert [each.id for each in site.client.jobs()] == [job.id]
        assert "Redis is full" in site.run("contexts").stdout
        assert "Redis is full" in site.run("status", job.id).stdout
        is_refused(site.run("submit", "--", "true"), "Redis is full")
        assert errors_of_check(site, cluster, server.url)[0].startswith("Redis is full")

        admin.config_set("maxmemory", 0)
        assert site.client.wait(job.id, 60).state == "succeeded"
        assert site.client.contexts()[0].ready
