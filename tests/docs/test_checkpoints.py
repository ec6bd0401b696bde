"""docs/jobs/checkpoints.md, under the real torchrun."""

import os
import re
import subprocess
import sys

import pytest
import yaml

from tests.support.checkout import ROOT, blocks
from tests.support.waiting import eventually

JOB = (ROOT / "examples/resume/job.yaml").read_text()
TORCH = "torch==2.13.0"


def test_the_page_shows_the_example():
    assert blocks("docs/jobs/checkpoints.md", "yaml") == [JOB]


@pytest.fixture
def torch_programs(tmp_path):
    """It is too large to be among the dependencies of every developer."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "torch"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "torch/bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", TORCH], check=True)
    return tmp_path / "torch/bin"


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_stopped_job_resumes_at_the_step_that_it_saved(
    installation, cluster, torch_programs, tmp_path, unused_tcp_port
):
    for name in ("a", "b"):
        cluster.add_node(name, gpus=1)
    installation.start_worker(cluster, settings={"fence": 0})
    client = installation.client
    spec = yaml.safe_load(JOB) | {"workdir": str(ROOT / "examples/resume"), "volumes": {}}
    spec["envs"] = {
        "CHECKPOINTS": str(tmp_path),
        "STEPS": 10**9,
        "MASTER_PORT": unused_tcp_port,
        "GLOO_SOCKET_IFNAME": "lo",
        "PATH": f"{torch_programs}:{os.environ['PATH']}",
        "PYTHONPYCACHEPREFIX": str(tmp_path / "bytecode"),
    }
    job = client.submit(spec)

    def steps(what, attempt):
        lines = client.logs(job.id, attempt=attempt)
        return re.findall(rf"{what} step (\d+)", " ".join(line.text for line in lines))

    installation.until(job, state="running")
    eventually(lambda: len(steps("starting at", 1)) == 2, 180)
    client.drain_context("east", requeue=True)
    installation.until(job, state="queued")
    client.resume_context("east")
    installation.until(job, state="running", attempt=2)
    eventually(lambda: len(steps("starting at", 2)) == 2, 180)
    saved = steps("saved", 1)[-1]
    assert int(saved) > 0
    assert steps("starting at", 2) == [saved, saved]
    client.cancel(job.id)
    assert client.wait(job.id, 60).state == "cancelled"
