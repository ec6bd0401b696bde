"""Every release's data keeps opening: it reads as it did, and a worker carries on from it."""

import json
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path

import pytest

from broker.store.keys import FORMAT
from tests.support.recordings import give_identity, restore
from tests.support.requirements import require_programs
from tests.support.workers import Installation
from workers.sandbox.redis_server import RedisServer

RECORDINGS = {each.stem: each for each in sorted(Path(__file__).parent.glob("format-*.json"))}
FOR_EVER = {"retention": dict.fromkeys(("jobs", "keys", "events", "logs"), "1000w")}


def assert_within(recorded, now):
    """A later release may add keys, and reword messages."""
    if isinstance(recorded, dict):
        for key in recorded.keys() - {"message"}:
            assert_within(recorded[key], now[key])
    elif isinstance(recorded, list):
        for pair in zip(recorded, now, strict=True):
            assert_within(*pair)
    else:
        assert now == recorded


def test_this_release_and_every_format_are_recorded():
    release = version("kube-broker").partition(".")[0]
    assert f"format-{FORMAT}-release-{release}" in RECORDINGS
    assert {int(name.split("-")[1]) for name in RECORDINGS} == set(range(1, FORMAT + 1))


@contextmanager
def restored(name, cluster, folder):
    require_programs("redis-server")
    recording = json.loads(RECORDINGS[name].read_text())
    with RedisServer(folder / "redis") as server:
        restore(server.url, recording["keys"])
        give_identity(cluster, recording["identity"])
        with closing(Installation(server.url, "broker", folder)) as installation:
            yield installation, recording


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_recorded_redis_opens(name, cluster, tmp_path):
    with restored(name, cluster, tmp_path) as (installation, recording):
        carry_on(installation, cluster, recording)


def test_what_release_2_added_opens(cluster, tmp_path):
    with restored("format-1-release-2", cluster, tmp_path) as (installation, _):
        client = installation.client
        assert ("vision", "L4", 2) in [(t.team, t.model, t.guaranteed) for t in client.teams()]
        [trained] = client.jobs(tags={"run": "7"})
        installation.start_worker(cluster, settings=FOR_EVER)
        [model] = client.download(trained.id, tmp_path / "outputs")
        assert model.read_text() == "weights\n"
        assert [int(line.text) for line in client.logs(trained.id)] == list(range(1, 3001))
        assert client.find("on hold", params={"SEED": "1"}).reason == "Held"


def carry_on(installation, cluster, recording):
    client, recorded = installation.client, recording["jobs"]
    assert_within(recorded, [client.status(job.id).model_dump() for job in client.jobs()])
    assert len({job["state"] for job in recorded}) == 8
    assert [secret.name for secret in client.secrets()] == ["hf"]
    assert not any(job.new for job in client.submit_many(each["spec"] for each in recorded))
    [logged] = [job["id"] for job in recorded if job["name"] == "logged"]
    assert [(line.text, line.time) for line in client.logs(logged)] == [("last words", 10**9)]
    hours = {each.model: each.gpu_hours for each in client.usage()}
    assert hours["H100"] == recording["h100_hours"] > 0

    cluster.add_node("node-1", gpus=8)
    installation.start_worker(cluster, settings=FOR_EVER)
    client.release_many(job["id"] for job in recorded if job["name"] == "on hold")
    client.create_secret("hf", {"TOKEN": "value"})
    ended = client.wait_many([job["id"] for job in recorded], 60)
    unchanged = ("failed", "rejected", "cancelled")
    assert [job.state for job in ended] == [
        job.name if job.name in unchanged else "succeeded" for job in ended
    ]
    # The running job's pod is not in this cluster, so it is lost and tried again.
    assert {job.name for job in ended if job.attempt == 2} == {"running", "backing off"}
    assert [job.result for job in ended if job.name == "uploaded"] == [42]
    for job in ended:
        numbers = [event.seq for event in client.events(job=job.id)]
        assert numbers == list(range(1, len(numbers) + 1))
