"""Every released format keeps opening: it reads as it did, and a worker carries on from it."""

import json
from pathlib import Path

import pytest

from broker.store.keys import FORMAT
from tests.support.recordings import restore
from tests.support.requirements import require_programs
from tests.support.workers import Installation
from workers.sandbox.redis_server import RedisServer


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


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_recorded_redis_opens(number, cluster, tmp_path):
    require_programs("redis-server")
    recording = json.loads(Path(__file__).with_name(f"format-{number}.json").read_text())
    with RedisServer(tmp_path / "redis") as server:
        restore(server.url, recording["keys"])
        identity = {"private-key": recording["identity"]}
        cluster.create(
            "/api/v1/namespaces/default/secrets",
            {"metadata": {"name": "broker-identity.broker"}, "stringData": identity},
        )
        installation = Installation(server.url, "broker", tmp_path)
        try:
            carry_on(installation, cluster, recording)
        finally:
            installation.close()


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
    for_ever = dict.fromkeys(("jobs", "keys", "events", "logs"), "1000w")
    installation.start_worker(cluster, settings={"retention": for_ever})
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
