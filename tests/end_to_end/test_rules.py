"""Real workers share one set of rules, whatever files they have."""

import json
import signal

import pytest

from broker.errors import Refused
from broker.model.signing import public_key_of
from broker.store.signing_key import KeyFile
from tests.support.waiting import eventually


def test_the_rules_outlive_their_worker_and_change_without_a_restart(
    installation, cluster, tmp_path
):
    ada, bob, eve = (
        {name: {"public_keys": [public_key_of(KeyFile(tmp_path / name).create())]}}
        for name in ("ada", "bob", "eve")
    )
    file = tmp_path / "mine.yaml"

    def write(owners):
        file.write_text(json.dumps({"owners": owners, "policy": {"host_paths": True}}))

    def runs(owner):
        client = installation.client_of(owner, signing_key=tmp_path / owner)
        return client.wait(client.submit({"run": "true"}).id, 60).state == "succeeded"

    def in_force(revision):
        return revision in [each["revision"] for each in standby.logged("rules in force")]

    cluster.add_node("node")
    write(ada)
    first = installation.start_worker(cluster, arguments=["--config", file, "--processes", "2"])
    standby = installation.start_worker(cluster, ready=False)
    eventually(lambda: standby.logged("standing by"))
    checked = installation.run("check", "--config", file, clusters=[cluster]).stdout
    assert checked.count("differs from that of this file in: host_paths") == 1

    write(ada | bob)
    first.process.send_signal(signal.SIGHUP)
    eventually(lambda: in_force(2))
    assert first.stop() == 0
    assert runs("bob")
    with pytest.raises(Refused, match="must be signed"):
        installation.client.wait(installation.client.submit({"run": "true"}).id, 60)

    assert installation.run("restore", "pause").returncode == 0
    bobs = installation.client_of("bob", signing_key=tmp_path / "bob").submit({"run": "true"})
    installation.until(bobs, state="queued")
    write(ada | eve)
    assert "bob's jobs wait" in installation.run("config", "apply", file).stdout
    eventually(lambda: in_force(3))
    assert installation.run("restore", "resume").returncode == 0
    assert runs("eve")
    installation.until(bobs, state="queued", reason="OwnerRemoved")
    with pytest.raises(Refused, match="no key for bob"):
        runs("bob")
    write(ada | bob)
    assert installation.run("config", "apply", file).returncode == 0
    assert installation.client.wait(bobs.id, 60).state == "succeeded"

    secret = ("secret", "create", "n", "--kind", "env", "--inline", "N=7")
    assert installation.run(*secret, BROKER_SIGNING_KEY=str(tmp_path / "ada")).returncode == 0
    [stored] = [each for each in installation.client.events() if each.type == "secret.stored"]
    assert stored.signer == standby.logged("change")[-1]["signer"] == "ada"
