"""Secrets in logs, and who may read them."""

import json
import signal

import pytest
import redis

from broker import Refused
from broker.model.logs import Tail
from broker.model.signing import public_key_of
from broker.store.signing_key import KeyFile
from tests.support.guarded_redis import PREFIX, GuardedRedis
from tests.support.jobs import FOR_EVER, Gate, job, no_pod_is_left, pod_of
from tests.support.logs import Following, once_it_says, texts
from tests.support.waiting import eventually
from tests.support.workers import Installation
from workers.sandbox.folders import private_folder

SAY = 'echo "$TOKEN|$GONE|$ONCE|$(cat "$BROKER_SECRETS/files/key")|$PLAIN"'
SAID = "***|***|***|***|plain"


def test_values_stay_masked_when_secrets_and_workers_change(
    installation, worker, cluster, tmp_path
):
    client, first, second = installation.client, Gate(tmp_path / "a"), Gate(tmp_path / "b")
    client.create_secret("hf", {"TOKEN": "old-token"})
    client.create_secret("other", {"GONE": "deleted-token"})
    client.create_secret("files", {"key": "file-content\n"}, kind="default")
    (file := tmp_path / "job.json").write_text(
        json.dumps(
            job(f"{SAY}; {first.script}; {SAY}; {second.script}; exit 1", envs={"PLAIN": "plain"})
        )
    )
    submitted = installation.run("submit", file, "--secret", "ONCE=just-once", "--json")
    sent = client.status(json.loads(submitted.stdout)["id"])
    following = Following(client, sent)
    following.until(SAID)

    client.create_secret("hf", {"TOKEN": "new-token"})
    client.delete_secret("other")
    first.open()
    eventually(lambda: len(following.texts) == 2)
    assert worker.stop() == 0
    second.open()
    eventually(lambda: pod_of(cluster, sent)["status"]["phase"] == "Failed")

    # The next worker records the end, and goes while the node is keeping it waiting for the log.
    cluster.agent.process.send_signal(signal.SIGSTOP)
    try:
        worker = installation.start_worker(cluster)
        client.wait(sent.id, 30)
        assert worker.stop() == 0
    finally:
        cluster.agent.process.send_signal(signal.SIGCONT)
    installation.start_worker(cluster)
    no_pod_is_left(cluster)
    assert following.to_the_end()[:2] == [SAID, SAID]
    assert client.status(sent.id).last_lines == [SAID, SAID]
    with redis.Redis.from_url(installation.redis_url) as store:
        retired = store.hvals(f"{installation.prefix}:retired:east")
    assert len(retired) == 2
    assert b"token" not in b"".join(retired)


def test_a_log_that_cannot_be_masked_is_not_shown(installation, client, cluster, tmp_path):
    client.create_secret("hf", {"TOKEN": "the-token"})
    gate = Gate(tmp_path / "go")
    sent = client.submit(job(f'echo "$TOKEN"; {gate.script}'))
    eventually(lambda: gate.runs)
    assert cluster.log(pod_of(cluster, sent)) == "the-token\n"
    cluster.delete("/api/v1/namespaces/default/secrets", labelSelector="broker/kind=env")
    gate.open()
    client.wait(sent.id, 30)
    assert texts(client, sent) == [
        "--- The end of the log was not saved: its secrets are gone, so they could not be masked"
    ]


def test_without_keys_other_owners_are_refused_by_name(installation, cluster):
    cluster.add_node("a")
    installation.start_worker(cluster, settings={"owners": {"root": {"admin": True}}})
    ada, bob, root = map(installation.client_of, ("ada", "bob", "root"))
    running, failed = ada.submit_many([job(f"echo mine; {FOR_EVER}"), job("echo mine; exit 1")])
    ada.wait(failed.id, 30)
    for each in (running, failed):
        assert once_it_says(root, each, "mine") == ["mine"]
        for follow in (False, True):
            with pytest.raises(Refused, match="does not belong to bob"):
                texts(bob, each, follow=follow)
    assert (bob.status(failed.id).last_lines, ada.status(failed.id).last_lines) == ([], ["mine"])


@pytest.fixture
def guarded(tmp_path):
    with private_folder() as folder:
        started = GuardedRedis(folder)
        with started.server:
            site = Installation(started.unix("client"), PREFIX, tmp_path)
            yield started, site
            site.close()


def test_with_keys_and_redis_users_a_name_is_not_enough(guarded, cluster, tmp_path):
    users, site = guarded
    keys = {name: KeyFile(tmp_path / name) for name in ("ada", "bob", "root")}
    owners = {
        name: {"public_keys": [public_key_of(key.create())], "admin": name == "root"}
        for name, key in keys.items()
    }
    cluster.add_node("a")
    site.start_worker(cluster, settings={"owners": owners}, BROKER_REDIS_URL=users.unix("worker"))
    ada, bob, root = (site.client_of(name, signing_key=key.path) for name, key in keys.items())
    strangers = [bob, site.client_of("ada", signing_key=keys["bob"].path), site.client_of("ada")]
    ada.create_secret("hf", {"TOKEN": "the-token"})
    running, failed = ada.submit_many([job(f"echo mine; {FOR_EVER}"), job("echo mine; exit 1")])
    ada.wait(failed.id, 30)
    for each in (running, failed):
        assert once_it_says(ada, each, "mine") == texts(root, each) == ["mine"]
        for stranger in strangers:
            with pytest.raises(Refused):
                texts(stranger, each)
    ada.create_secret("hf", {"TOKEN": "another"})
    assert [each.status(failed.id).last_lines for each in strangers] == [[], [], []]

    with redis.Redis.from_url(users.server.url, decode_responses=True) as admin:
        stored = admin.hget(f"{PREFIX}:logs:{failed.id}", "1:0")
        assert set(json.loads(stored)) == {"keys", "content"}
        assert Tail.read(stored, "", keys["ada"].read()).lines[0][1] == "mine"
        assert {each["object"] for each in admin.acl_log(128)} <= {"config|get", "client|setinfo"}

    monitor = {"BROKER_REDIS_URL": users.unix("monitor"), "BROKER_SIGNING_KEY": keys["ada"].path}
    assert site.run("logs", failed.id, **monitor).stdout == "mine\n"
    refused = site.run("logs", running.id, "-f", **monitor)
    assert (refused.returncode, refused.stdout, "Traceback" in refused.stderr) == (1, "", False)
