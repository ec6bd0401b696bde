"""examples/, docs/protocol.md and docs/jobs/python.md, against one worker and one cluster."""

import json
import re
import shutil
import socket
import subprocess
import sys
import uuid
from contextlib import contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import pytest
import redis

from broker.model.batches import Batch
from broker.model.commands import Launch
from tests.support.checkout import ROOT
from tests.support.requirements import require_programs, unavailable
from tests.support.waiting import eventually
from tests.support.workers import Installation

pytestmark = pytest.mark.xdist_group("examples")  # so that one worker serves them all

EXAMPLES = ROOT / "examples"
PROTOCOL = (ROOT / "docs/protocol.md").read_text()
VECTORS = re.findall(r"^\| `(\w+)` \| `(\{.*\})` \| `([0-9a-f]{24})` \|$", PROTOCOL, re.MULTILINE)


@pytest.fixture(scope="module")
def site(redis_url, _east, tmp_path_factory):
    _east.reset()
    _east.add_node("east-1")
    started = Installation(redis_url, f"test-{uuid.uuid4().hex}", tmp_path_factory.mktemp("site"))
    try:
        started.start_worker(_east)
        yield started
    finally:
        started.close()


def program(name):
    # redis-cli comes with the server.
    [server] = require_programs("redis-server")
    found = shutil.which(name) or shutil.which(name, path=server.parent)
    return Path(found or unavailable(f"{name} is not installed"))


def run(site, *command, stdin="", code=0, **more):
    env = site.environment(**more)
    if "redis-cli" in str(command):
        env["PATH"] = f"{program('redis-cli').parent}:{env['PATH']}"
    done = subprocess.run(command, input=stdin, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode == code, done.stderr
    return done.stdout.strip()


@pytest.fixture(params=["redis-cli.sh", "node.mjs"])
def example(request, site):
    interpreter = program("node" if request.param == "node.mjs" else "bash")
    return partial(run, site, interpreter, EXAMPLES / request.param)


def test_a_job_is_submitted_followed_and_read(example):
    job = {"envs": {"R": '{"a": "é\\\\ $x"}'}, "run": 'printf %s "$R" > "$BROKER_RESULT"\n'}
    job_id = example("submit", json.dumps(job, indent=1, ensure_ascii=False))
    ending = json.loads(example("wait", job_id))
    assert (ending["type"], ending["result"]) == ("job.succeeded", {"a": "é\\ $x"})
    assert example("state", job_id) == "succeeded"
    example("state", "0" * 24, code=1)


def test_a_running_job_is_cancelled(example, site):
    job_id = example("submit", '{"run": "sleep 600"}')
    eventually(lambda: site.client.status(job_id).state == "running")
    example("cancel", job_id)
    assert json.loads(example("wait", job_id))["type"] == "job.cancelled"


def test_the_inbox_shows_a_job_that_no_worker_has_taken(example, installation):
    job_id = example("submit", '{"name": "early"}', BROKER_PREFIX=installation.prefix)
    assert example("state", job_id, BROKER_PREFIX=installation.prefix) == "submitted"
    assert installation.client.status(job_id).name == "early"


def test_a_submission_that_redis_refuses_is_an_error(example, site):
    wrong = site.redis_url.replace("@", "x@")
    assert example("submit", "{}", code=1, BROKER_REDIS_URL=wrong) == ""


def test_the_vectors_are_the_workers_ids():
    assert len(VECTORS) == 6
    for owner, job, expected in VECTORS:
        [entry] = Batch(owner, "c1").unpack(Launch(jobs=[json.loads(job)]))
        assert entry.id == expected


def test_node_agrees_with_the_vectors_of_keyed_jobs(installation):
    submit = partial(run, installation, program("node"), EXAMPLES / "node.mjs", "submit")
    for owner, job, expected in VECTORS[:4]:
        assert submit(job, BROKER_USER=owner) == expected


def test_the_protocols_calls_run_as_printed(site):
    url = site.redis_url.replace("://:", "://default:")
    submit, cancel, read, listen = (
        partial(run, site, "redis-cli", "-u", url, stdin=calls.replace("broker", site.prefix))
        for calls in re.findall(r"```redis\n(.*?)```", PROTOCOL, re.DOTALL)
    )
    job_id = VECTORS[-1][2]
    submit()
    assert cancel().endswith("reply\n{}")
    assert site.client.wait(job_id, 60).state == "cancelled"
    assert "state\ncancelled" in read()
    assert job_id in listen()


def test_the_python_manual_runs(site):
    manual = (ROOT / "docs/jobs/python.md").read_text()
    script = "\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL))
    printed = run(site, sys.executable, "-c", script)
    assert printed == "0.1 succeeded {'loss': 0.1}\n0.01 succeeded {'loss': 0.01}"


@contextmanager
def started(site, *arguments, **options):
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, env=site.environment(), cwd=site.folder, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_the_monitor_prints_each_state(site):
    with started(site, EXAMPLES / "monitor.py", stdout=subprocess.PIPE, text=True) as monitor:
        assert monitor.stdout.readline().startswith("Listening")
        job = site.client.submit({"name": "seen", "run": "true"})
        for state in ("queued", "starting", "running", "succeeded"):
            assert monitor.stdout.readline() == f'{job.id} {state} "seen"\n'


@contextmanager
def service(site):
    def call(method, path, body=None):
        connection = HTTPConnection(*address, timeout=60)
        try:
            headers = {"Content-Type": "application/json"}
            connection.request(method, path, body and json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, json.load(response)
        finally:
            connection.close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        address, fd = listener.getsockname(), listener.fileno()
        arguments = ("-m", "uvicorn", "service:app", "--app-dir", EXAMPLES, "--fd", str(fd))
        with started(site, *arguments, pass_fds=[fd]):
            yield call


def test_the_service_starts_runs_and_misses_no_ending(site):
    expected = {}

    def has_recorded(call):
        return call("GET", "/endings")[1] == expected

    def ended_meanwhile():
        job = site.client.submit({"group": "training-service", "run": "exit 1"})
        return {job.id: site.client.wait(job.id, 60).state}

    with service(site) as call:
        request = {"request_id": "r1", "learning_rate": 0.5}
        status, job = call("POST", "/runs", request)
        assert (status, call("POST", "/runs", request)[1]["id"]) == (202, job["id"])
        assert call("POST", "/runs", request | {"learning_rate": 0.1})[0] == 409
        assert call("GET", "/runs/abcdef")[0] == 404
        expected[job["id"]] = "succeeded"
        eventually(partial(has_recorded, call))
        assert call("GET", f"/runs/{job['id']}")[1]["result"] == {"lr": 0.5}

    for trimmed in (False, True):
        expected |= ended_meanwhile()
        if trimmed:
            with redis.Redis.from_url(site.redis_url) as connection:
                connection.xtrim(f"{site.prefix}:events", 0, approximate=False)
        with service(site) as call:
            eventually(partial(has_recorded, call))
