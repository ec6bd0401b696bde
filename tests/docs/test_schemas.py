"""The published schemas match the models, and what really travels."""

import json
from functools import cache
from typing import get_args

import pytest
import yaml
from jsonschema import Draft202012Validator

from broker.model.commands import Function
from broker.store.keys import ARQ_PAYLOAD
from tests.support.backend import Backend
from tests.support.checkout import ROOT
from workers.admin.schemas import BODIES, schema_files


@cache
def schema(name):
    content = json.loads((ROOT / "schemas" / f"{name}.schema.json").read_text())
    Draft202012Validator.check_schema(content)
    return Draft202012Validator(content)


def test_the_files_have_not_drifted():
    kept = {path.name: path.read_text() for path in (ROOT / "schemas").glob("*.json")}
    drifted = sorted({name for name, _ in kept.items() ^ schema_files().items()})
    assert drifted == [], "run `make schemas`"
    assert set(BODIES) == set(get_args(Function))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("job-file", (ROOT / "examples/sweep.yaml").read_text()),
        ("job-file", "{name: 7, envs: {LR: 0.1, B: true}, resources: {cpus: 4, memory: 0.5}}"),
        ("job-file", "[{resources: {accelerators: {L4: 2}}}, {command: [sleep, 1]}]"),
        ("job-file", "{resources: {accelerators: ['L4:1', T4], cpus: 4+, any_of: }, envs: }"),
        ("job-file", "{resources: {accelerators: {'L4:1', 'T4:1'}}, node_selector: {a/b: 1}}"),
        ("workers-file", "{lease: 8s, kubernetes: {provision_timeout: -1, context_configs: }}"),
        (
            "workers-file",
            "kubernetes: {allowed_contexts: all, context_configs: {a: {namespace: b}}}",
        ),
    ],
)
def test_what_people_type_is_valid(name, text):
    schema(name).validate(yaml.safe_load(text))


@pytest.mark.parametrize(
    "text", ["rnu: x", "[{resources: {cpu: 1}}]", "envs: {1A: x}", "envs: {A: [x]}", "command: x"]
)
def test_mistakes_in_a_job_file_are_not(text):
    assert not schema("job-file").is_valid(yaml.safe_load(text))


async def test_real_commands_and_events_are_valid(redis_url, prefix):
    async with Backend(redis_url, prefix) as backend:
        jobs = await backend.ada.submit_many(yaml.safe_load("[{key: k}, {resources: {cpus: 2}}]"))
        await backend.ada.cancel(jobs[0].id)
        arq_ids = await backend.redis.zrange(backend.keys.commands, 0, -1)
        sent = [json.loads(await backend.redis.get(ARQ_PAYLOAD + each)) for each in arq_ids]
        await backend.push(b"junk")
        await backend.drain()
        east = await backend.context()
        await east.claim()
        await east.end(jobs[1].id, exit_code=0, result="[1]")
        entries = await backend.redis.xrange(backend.keys.events)
    assert [job["f"] for job in sent] == ["cancel", "launch"]
    for job in sent:
        schema("command").validate(job["a"][0])
        schema(f"command-{job['f']}").validate(json.loads(job["a"][0]["body"]))
    events = [json.loads(fields["event"]) for _, fields in entries]
    assert {"command.refused", "context.ready", "job.succeeded"} <= {e["type"] for e in events}
    for event in events:
        schema("event").validate(event)
