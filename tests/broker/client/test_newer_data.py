"""A later release may add keys to anything that it stores, and this client still reads it."""

import json

import pytest
import redis

from broker import Client, Refused
from broker.model.commands import VERSION
from tests.support.checkout import ROOT
from tests.support.recordings import restore
from workers.ledger.jobs import JobsRequest
from workers.sandbox.redis_server import RedisServer

RECORDING = json.loads((ROOT / "tests/formats/format-1.json").read_text())
NEW = {"added_later": {"by": ["a newer release"]}}
# Their keys are the user's, or names of things.
MAPS = {"params", "envs", "result", "secret_envs", "file_mounts", "volumes", "k"}


def extended(value):
    """With a new key in every object, even in one that is JSON text inside another."""
    if isinstance(value, dict):
        return {key: each if key in MAPS else extended(each) for key, each in value.items()} | NEW
    if isinstance(value, list):
        return [extended(each) for each in value]
    if isinstance(value, str) and value.startswith(('{"', "[{")):
        # A job's attempts are objects joined by commas.
        return json.dumps(extended(json.loads(f"[{value}]")))[1:-1]
    return value


def extended_key(name, stored):
    [(kind, value)] = stored.items()
    if kind == "stream":
        return {kind: [(id, {"new": "", "event": extended(e["event"])}) for id, e in value]}
    if kind == "hash":
        fields = {key: each if key in MAPS else extended(each) for key, each in value.items()}
        is_record = name.split(":")[1] in ("job", "context", "meta")
        return {kind: fields | {"added_later": "1"} if is_record else fields}
    if name.startswith("arq:job:"):
        # A command with new fields says so, or older workers would refuse it.
        value = value.replace('"version":1', f'"version":{VERSION + 1}')
    return {kind: extended(value)}


def without_new(value):
    if isinstance(value, dict):
        return {key: without_new(each) for key, each in value.items() if key not in NEW}
    return [without_new(each) for each in value] if isinstance(value, list) else value


def read_everything(url, keys):
    with redis.Redis.from_url(url) as store:
        store.flushall()
        restore(url, keys)
        store.set("broker:lease:east", store.hget("broker:context:east", "lease"))
    with Client(url, owner="ada", prefix="broker") as client:
        jobs = list(client.jobs())
        [logged] = [job.id for job in jobs if job.name == "logged"]
        records = [
            *(client.status(job.id) for job in jobs),
            *client.events(),
            *client.consume("billing"),
            *client.contexts(),
            *client.gpus(),
            *client.nodes(),
            *client.secrets(),
        ]
        return [without_new(each.model_dump()) for each in records] + list(client.logs(logged))


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server.url


def test_every_reader_ignores_keys_that_it_does_not_know(url):
    keys = dict(RECORDING["keys"])
    context = keys["broker:context:east"]["hash"]
    stock = {"context": "?", "model": "L4", "total": 4, "free": 1}
    node = stock | {"node": "n", "cpus": 1, "free_cpus": 1, "memory": 1, "free_memory": 1}
    verdict = {"lease": context["lease"], "context": "?", "fit": "later", "reason": "Busy"}
    gpus = json.dumps([stock | {"largest": 1, "nodes": 1}])
    keys["broker:context:east"] = {"hash": context | {"gpus": gpus}}
    keys["broker:nodes:east"] = {"hash": {"n": json.dumps([node])}}
    for line in keys["broker:lines"]["hash"]:
        keys[f"broker:verdicts:{line}"] = {"hash": {"east": json.dumps(verdict | {"message": ""})}}

    expected = read_everything(url, keys)
    assert {"submitted", "queued", "running"} < {each.get("state") for each in expected[:20]}
    newer = {name: extended_key(name, stored) for name, stored in keys.items()}
    assert read_everything(url, newer) == expected


async def test_a_job_that_is_held_for_a_new_cause_can_be_read(backend):
    [job_id] = await backend.queued()
    await backend.redis.hset(backend.keys.job(job_id), "held", "moonlight")
    assert "moonlight" in (await backend.ada.status(job_id)).message


async def test_a_retry_never_drops_a_field_that_it_does_not_know(backend):
    [job_id] = await backend.queued()
    await backend.ledger.cancel(JobsRequest("ada", [job_id]))
    [(name, spec)] = (await backend.redis.hgetall(backend.keys.specs)).items()
    await backend.redis.hset(backend.keys.specs, name, json.dumps(json.loads(spec) | NEW))
    with pytest.raises(Refused, match="uses added_later, which this client does not know"):
        await backend.ada.retry(job_id)
