"""Redis URLs. No message shows a password."""

from urllib.parse import quote, urlsplit

import pytest
import redis

from broker import Client
from broker.errors import InvalidInput, Unreachable
from broker.store.address import Address
from workers.sandbox import programs
from workers.sandbox.folders import private_folder
from workers.sandbox.ports import ReservedPort
from workers.sandbox.processes import Process
from workers.sandbox.redis_server import RedisServer

PASSWORD = "p@ss/w:rd#?%"


@pytest.fixture(scope="module")
def server():
    with private_folder() as folder, RedisServer(folder, ["--unixsocket", "r.sock"]) as started:
        with redis.Redis.from_url(started.url) as admin:
            admin.execute_command(
                "ACL", "SETUSER", "ada", "on", f">{PASSWORD}", "~*", "&*", "+@all"
            )
        yield started


@pytest.mark.parametrize(
    "form",
    [
        "redis://ada:{password}@127.0.0.1:{port}",
        " redis://ada:{password}@127.0.0.1:{port}/2\n",
        "unix://ada:{password}@{folder}/r.sock?db=1",
        "redis://ada:{password}@127.0.0.1:{port}?max_connections=5",
    ],
)
def test_url_forms(server, prefix, form):
    url = form.format(password=quote(PASSWORD, safe=""), port=server.port, folder=server.folder)
    with Client(url, owner="ada", prefix=prefix) as client:
        assert client.status(client.submit({}).id).state == "submitted"


@pytest.mark.parametrize("query", ["protocol=3", "legacy_responses=false", "decode_responses="])
async def test_a_url_cannot_change_the_shape_of_replies(backend, query):
    [job_id] = await backend.queued({"group": "g"})
    with Client(f"{backend.url}?{query}", owner="ada", prefix=backend.prefix) as client:
        assert [job.id for job in client.jobs(group="g")] == [job_id]
        assert [event.job_id for event in client.events()] == [job_id]
        assert [event.job_id for event in client.consume("billing")] == [job_id]


async def test_a_sentinel_names_the_primary(backend, tmp_path):
    [job_id] = await backend.queued()
    primary, port = urlsplit(backend.url), ReservedPort()
    (tmp_path / "sentinel.conf").write_text(
        f"bind 127.0.0.1\nport {port.number}\nsentinel monitor main 127.0.0.1 {primary.port} 1\n"
        f"sentinel auth-pass main {primary.password}\n"
    )
    command = [programs.find("redis-server"), "sentinel.conf", "--sentinel"]
    sentinel = Process(command, cwd=tmp_path, log=tmp_path / "log")
    try:
        sentinel.wait_until(lambda: "+monitor" in sentinel.last_output(), "Sentinel")
        url = f"redis+sentinel://:{primary.password}@127.0.0.1:{port.number}/main?protocol=3"
        with Client(url, owner="ada", prefix=backend.prefix) as client:
            assert [job.id for job in client.jobs()] == [job_id]
    finally:
        sentinel.kill()


def test_a_wrong_password_is_named_but_not_shown(server):
    url = f"redis://:hunter2@127.0.0.1:{server.port}"
    with Client(url, owner="ada") as client, pytest.raises(Unreachable, match="password") as caught:
        client.contexts()
    assert "hunter2" not in str(caught.value)


def test_a_missing_redis_is_named(tmp_path):
    url = f"unix://{tmp_path}/none?password=hunter2"
    with Client(url, owner="ada") as client, pytest.raises(Unreachable, match="/none") as caught:
        client.contexts()
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "url",
    [
        "hunter2",
        "http://:hunter2@host",
        "redis://:hunter2",
        "redis://:hunter2/x@host",
        "redis://:hunter2@host:port",
        "redis://:hunter2@host/db",
        "redis://:hunter2@host?nonsense=1",
        "redis://ada:123#hunter2@host",
        "redis://ada:123?hunter2@host",
        "redis://host?password=x@hunter2",
        "redis+sentinel://:hunter2@host",
        "unix://",
    ],
)
def test_a_bad_url_is_refused_before_any_connection(url):
    with pytest.raises(InvalidInput, match="not valid") as caught:
        Address(url, "broker").pool(timeout=1)
    assert "hunter2" not in str(caught.value)
