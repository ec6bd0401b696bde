"""The shipped Redis users, TLS and unix sockets, through the real command line and worker."""

import json

import pytest
import redis

from broker import Client
from broker.errors import Refused, Unreachable
from tests.support.guarded_redis import PREFIX


def test_each_role_does_its_work_and_a_forgotten_key_is_refused(
    guarded, guarded_installation, cluster, tmp_path
):
    admin = redis.Redis.from_url(guarded.server.url, decode_responses=True)
    admin.acl_log_reset()
    key, file = tmp_path / "ada.key", tmp_path / "job.yaml"
    file.write_text('key: one\nrun: printf %s "$N" > "$BROKER_RESULT"')

    def run(*arguments, **environment):
        done = guarded_installation.run(*arguments, "--json", **environment)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    owners = {"ada": {"public_keys": [run("keygen", key)[0]["public_key"]]}}
    cluster.add_node("gpu-1")
    # An arq id outside the prefix must not block the queue.
    admin.zadd(f"{PREFIX}:commands", {"stray": 1})
    guarded_installation.start_worker(
        cluster, settings={"owners": owners}, BROKER_REDIS_URL=guarded.tls("worker")
    )

    signed = {"BROKER_SIGNING_KEY": str(key)}
    run("secret", "create", "n", "--kind", "env", "--inline", "N=7", **signed)
    [done] = run("submit", "--wait", file, **signed)
    assert (done["state"], done["result"]) == ("succeeded", 7)
    ada = guarded_installation.client_of("ada", signing_key=key)
    assert ada.fit({"run": "true"})[0].fit == "now"
    assert ada.wait(ada.retry(done["id"][:8]).id, 30).state == "succeeded"
    ada.ack("billing", *ada.consume("billing"))
    assert admin.xpending(f"{PREFIX}:events", "billing")["pending"] == 0
    assert admin.xinfo_groups(f"{PREFIX}:events")[0]["entries-read"] > 0
    long = guarded_installation.until(ada.submit({"run": "sleep 600"}), state="running")

    forgetful = guarded_installation.client
    lost = forgetful.submit({"run": "true"})
    for attempt in (
        lambda: forgetful.wait(lost.id, 30),
        lambda: forgetful.status(lost.id),
        lambda: forgetful.cancel(long.id),
    ):
        with pytest.raises(Refused, match="must be signed"):
            attempt()
    refused = guarded_installation.run("secret", "create", "n", "--kind", "env", "--inline", "N=8")
    assert (refused.returncode, "must be signed" in refused.stdout) == (1, True)
    run("cancel", long.id, **signed)

    assert len(run("jobs", BROKER_REDIS_URL=guarded.unix("monitor"))) == 3
    with Client(guarded.unix("monitor"), prefix=PREFIX) as monitor:
        assert monitor.wait(long.id, 30).state == "cancelled"
        assert monitor.status(done["id"][:8]).timeline
        assert all([list(monitor.events()), monitor.contexts(), monitor.gpus(), monitor.nodes()])
    # Both are asked for, and done without.
    assert {each["object"] for each in admin.acl_log(128)} <= {"config|get", "client|setinfo"}
    admin.close()


@pytest.mark.parametrize("role", ["client", "monitor"])
def test_only_workers_write_state(guarded, role):
    with redis.Redis.from_url(guarded.unix(role)) as store:
        for line in (
            "HSET team:job:1 state succeeded",
            "HSET team:context:east identity x",
            "HSET team:meta forgotten 0",
            "SET team:lease:east x",
            "SET team:commands x",
            "SET arq:job:other:1 x",
            "SET arq:in-progress:team:1 x",
            "ZADD team:handled 1 c1:ada",
            "XADD team:events * event x",
            "XADD team:reply:c1 * reply x",
            "XTRIM team:events MAXLEN 0",
            "XGROUP DESTROY team:events billing",
            "DEL team:events",
            "PUBLISH team:results x",
            "GET other:key",
        ):
            with pytest.raises(redis.exceptions.NoPermissionError):
                store.execute_command(*line.split())
            with pytest.raises(redis.ResponseError, match=r"ACL|permission|can't"):
                store.eval("return redis.call(unpack(ARGV))", 0, *line.split())
        with store.pubsub() as channel:
            channel.subscribe("team:results")
            assert channel.get_message(timeout=10)["type"] == "subscribe"


def test_a_monitor_cannot_submit(guarded):
    monitor = Client(guarded.unix("monitor"), prefix=PREFIX)
    with monitor, pytest.raises(Refused, match=r"no permissions.*Check the user"):
        monitor.submit({"run": "true"})


def test_tls_checks_the_host_name_and_the_authority(guarded):
    with Client(guarded.tls("client"), prefix=PREFIX) as client:
        assert not list(client.jobs(group="none"))
    for url, cause in [
        (guarded.tls("client", "127.0.0.1"), "mismatch"),
        (guarded.tls("client").partition("?")[0], "certificate verify failed"),
    ]:
        with Client(url, prefix=PREFIX) as client, pytest.raises(Unreachable, match=cause) as error:
            client.contexts()
        assert "pw-client" not in str(error.value)
