"""Damaged commands and files are refused in so many words, or else make jobs that can be placed."""

import asyncio
import json
from contextlib import suppress

import pytest
import yaml

from broker import InvalidInput, JobSpec
from broker.jobfiles import read_jobs
from broker.model.options import options_of
from broker.model.uploads import local_path
from broker.submit.submission import check_submission
from tests.fuzzing.mutations import JOB, ROUNDS, generator, reshaped, scrambled
from tests.support.backend import Backend
from workers.config.context import ContextConfig, ContextSettings
from workers.config.live import LiveSettings
from workers.config.settings import Settings
from workers.intake.entries import Postponed, entry_of
from workers.intake.shared_queue import shared_dispatcher
from workers.manifests.inputs import PodInputs
from workers.manifests.pod import final_pod
from workers.manifests.policy import PodRefused
from workers.placement.capacity import Capacity
from workers.placement.placing import ClusterState, place_job
from workers.sandbox.nodes import node_manifest
from workers.scheduler.lines import shape_of

pytestmark = pytest.mark.slow

SITE = ContextConfig("ours", "east", "default", "busybox", ContextSettings())
CAPACITY = Capacity()
CAPACITY.put_node(node_manifest("a", "NVIDIA-L4", 8, labels={"zone": "a"}))


async def try_to_place(spec):
    """All that the scheduling loop would do with it. An exception here would take a worker down."""
    shape = await shape_of(SITE, "ada", spec)
    ground = ClusterState(CAPACITY, autoscaler=True)
    assert shape.fit(ClusterState(CAPACITY), [], None).message
    if plan := place_job(ground, shape.candidates, spec.num_nodes):
        order = PodInputs(SITE, "ada", spec, options_of(spec.resources)[plan.candidate.option])
        try:
            json.dumps(final_pod(order, plan.devices[0], None))
        except PodRefused as refusal:
            assert refusal.reason


async def test_commands(redis_url, prefix):
    dice = generator()
    bodies = {
        "launch": {"shared": [{"run": "x"}], "jobs": [{"shared": 0, "envs": {"A": "1"}}, JOB]},
        "cancel": {"ids": ["f" * 24]},
        "reprioritize": {"ids": ["f" * 24], "priority": 1},
        "drain": {"context": "east", "requeue": True},
    }
    async with Backend(redis_url, prefix) as backend:
        take = shared_dispatcher(backend.scripts, LiveSettings(Settings())).dispatch
        for number in range(ROUNDS):
            function = dice.choice(["launch"] * 12 + list(bodies))
            layer = dice.choices(["body", "command", "arq", "bytes"], [12, 2, 1, 2])[0]
            body = reshaped(bodies[function], dice) if layer == "body" else bodies[function]
            command = {"version": 1, "id": f"c{number}", "owner": f"o{number}", "time": 1}
            command["body"] = json.dumps(body)
            if layer == "command":
                command = reshaped(command, dice)
            arq_job = {"t": None, "f": function, "a": [command], "k": {}, "et": 1}
            content = json.dumps(reshaped(arq_job, dice) if layer == "arq" else arq_job).encode()
            with suppress(Postponed):  # It claims a newer version.
                await take(entry_of(scrambled(content, dice) if layer == "bytes" else content))

        events = await backend.events()
        assert {event.type for event in events} == {"job.queued", "job.rejected", "command.refused"}
        assert [event for event in events if event.reason == "HandlerCrashed"] == []
        async for job in backend.ada.jobs():
            await try_to_place(JobSpec.model_validate((await backend.ada.status(job.id)).spec))


def test_job_files(tmp_path):
    dice = generator()
    task = JOB | {"matrix": {"C": [1, 2]}, "file_mounts": {"/a": "s3://$A"}}
    task["resources"] = task["resources"] | {"job_recovery": {"max_restarts_on_errors": 1}}
    del task["retries"]
    writers = {
        "yaml": lambda job: yaml.dump(job, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper)),
        "yml": lambda job: f"name: pipeline\n---\n{json.dumps(job)}\n---\nrun: x\n",
        "json": lambda job: json.dumps([job], indent=1),
        "jsonl": lambda job: json.dumps(job) + "\n",
    }
    accepted = 0
    for _ in range(ROUNDS):
        suffix, by_bytes = dice.choice(list(writers)), dice.random() < 0.4
        content = writers[suffix](task if by_bytes else reshaped(task, dice)).encode()
        path = tmp_path / f"job.{suffix}"
        path.write_bytes(scrambled(content, dice) if by_bytes else content)
        try:
            specs = list(read_jobs([str(path)], warn=lambda _: None))
        except InvalidInput as error:
            assert all(str(path) in each or "Stopped" in each for each in error.problems)
            continue
        accepted += 1
        # A made-up local path could be any folder of this machine.
        if not any(local_path(p) for s in specs for p in (s.workdir, *s.file_mounts.values())):
            check_submission(specs)
        for spec in specs:
            asyncio.run(try_to_place(spec))
    assert ROUNDS / 20 < accepted < ROUNDS
