"""Which contexts a worker serves, and what it does about those that it cannot."""

import pytest

from tests.support.rbac import (
    GPU_JOB,
    allowing,
    new_namespace,
    only_message,
    run_on,
    silent_server,
    way_to,
    write_kubeconfig,
)
from tests.support.waiting import eventually
from workers.kube.auth.contexts import SERVICE_ACCOUNT_DIR
from workers.sandbox.redis_server import RedisServer


def messages(installation):
    return {each.name: each.message for each in installation.client.contexts()}


def test_broken_contexts_hold_up_nothing_and_are_served_once_mended(
    installation, cluster, tmp_path
):
    cluster.add_node("node")
    good = {name: way_to(cluster, new_namespace(cluster)) for name in ("me@lab", "a/b", "a:b")}
    with silent_server() as (private, private_url), silent_server() as (_, silent_url):
        others = {
            "silent": way_to(cluster, server=silent_url),
            "private": way_to(cluster, server=private_url),
        }
        broken = {
            "a/b": way_to(cluster, good["a/b"][2], token="expired"),
            "a:b": way_to(cluster, server="https://"),
        }
        config = write_kubeconfig(tmp_path / "config", good | broken | others)
        before = config.read_bytes()
        settings = allowing(*good, "silent", "elsewhere")
        worker = installation.start_worker(config, settings=settings, ready=["me@lab"])
        waiting = {name: run_on(installation, name) for name in broken}

        anywhere = installation.client.submit(GPU_JOB)
        assert installation.until(anywhere, state="succeeded").context == "me@lab"
        eventually(lambda: "401" in messages(installation)["a/b"])
        assert "set `server`" in messages(installation)["a:b"]
        assert silent_url in messages(installation)["silent"]
        assert set(messages(installation)) == {*good, "silent"}
        assert [each["context"] for each in worker.logged("skipping")] == ["elsewhere"]
        assert config.read_bytes() == before

        write_kubeconfig(config, good | others)
        for name, job in waiting.items():
            assert installation.until(job, state="succeeded").context == name
        assert worker.stop() == 0
        with pytest.raises(BlockingIOError):
            private.accept()


def test_a_cluster_that_is_down_at_the_start_is_served_once_up(installation, cluster):
    cluster.add_node("node")
    cluster.plane.kill_apiserver()
    installation.start_worker(cluster.kubeconfig, ready=False)
    job = installation.client.submit(GPU_JOB)
    eventually(lambda: "connection refused" in messages(installation).get("east", ""))
    cluster.plane.start()
    installation.until(job, state="succeeded")


def test_a_name_and_an_identity_belong_together(installation, cluster, second_cluster, tmp_path):
    cluster.add_node("node")
    installation.start_worker(cluster)

    impostor = write_kubeconfig(tmp_path / "impostor", {"east": way_to(second_cluster)})
    message = only_message(installation.run("worker", clusters=[impostor]), 1)
    assert "'east' is bound to the identity of another cluster" in message
    assert second_cluster.get("/api/v1/secrets")["items"] == []

    alias = write_kubeconfig(tmp_path / "alias", {"alias": way_to(cluster)})
    message = only_message(installation.run("worker", clusters=[alias]), 1)
    assert "'alias' has the identity of context 'east'" in message

    for config in (impostor, alias):
        checked = installation.run("check", clusters=[config])
        assert checked.returncode == 1
        assert "identity of" in checked.stdout

    # The refused name has no say.
    assert list(messages(installation)) == ["east"]
    too_big = installation.client.submit(GPU_JOB | {"resources": {"accelerators": "L4:64"}})
    installation.until(too_big, state="rejected")


@pytest.mark.parametrize(
    ("text", "arguments", "words"),
    [
        ("kubernetes:\n  allowed_context: [east]\n", [], "allowed_contexts"),
        ("kubernetes: [\n", [], "mine.yaml"),
        ("kubernetes: {remote_identity: {west: trainer}}", [], "no entry for the context 'east'"),
        ("kubernetes: {allowed_contexts: [west]}", [], "There is: east"),
        ("", ["--context", "eest"], "no context 'eest'"),
    ],
)
def test_bad_settings_get_one_message(installation, cluster, tmp_path, text, arguments, words):
    (path := tmp_path / "mine.yaml").write_text(text)
    result = installation.run("worker", "--config", path, *arguments, clusters=[cluster])
    assert words in only_message(result, 2)
    assert installation.client.contexts() == []


@pytest.mark.skipif(SERVICE_ACCOUNT_DIR.exists(), reason="a pod always has a context")
def test_no_kubeconfig_gets_one_message(installation):
    assert "Set KUBECONFIG" in only_message(installation.run("worker"), 2)


def test_no_redis_gets_one_message(installation, cluster, tmp_path):
    absent = RedisServer(tmp_path / "redis")
    result = installation.run("worker", "--redis-url", absent.url, clusters=[cluster])
    assert str(absent.port) in only_message(result, 3)
    assert absent.password not in result.stderr

    result = installation.run("check", "--redis-url", absent.url, clusters=[cluster])
    assert result.returncode == 3
    assert "remedy: check BROKER_REDIS_URL" in result.stdout
    assert "Context east: ok" in result.stdout
