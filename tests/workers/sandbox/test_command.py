"""`broker sandbox`, run as a user runs it."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from click.testing import CliRunner

import broker
from tests.support.checkout import ROOT
from tests.support.waiting import eventually
from workers.cli import sandbox as module
from workers.sandbox.errors import SandboxError

BROKER = [sys.executable, "-m", "broker"]
SWEEP = ROOT / "examples" / "sweep.yaml"


@pytest.fixture
def sandbox(server_programs, tmp_path):
    """Starts the command, and afterwards checks that it has left no process and no file."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("BROKER_")}

    @contextmanager
    def start(*arguments):
        with subprocess.Popen(
            [*BROKER, "sandbox", *arguments],
            env=env | {"TMPDIR": str(tmp_path)},
            cwd=tmp_path,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                yield process
            finally:
                process.kill()
        eventually(lambda: not processes_in(tmp_path) and not list(tmp_path.iterdir()))

    return start


def processes_in(folder):
    """Command lines by process id. All that a sandbox starts works in its folder or in ours."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if str((process / "cwd").readlink()).startswith(str(folder)):
                found[int(process.name)] = (process / "cmdline").read_text().split("\0")[:-1]
    return found


def exported_url(process):
    line = process.stdout.readline()
    assert line.startswith("export BROKER_REDIS_URL=redis://:"), process.stderr.read()
    return line.strip().partition("=")[2]


@pytest.mark.slow
def test_the_demo_runs_and_then_a_signal_goes_to_the_command_whose_exit_code_is_passed_on(sandbox):
    script = """trap 'exit 42' TERM; "$@"; code=$?; setsid sleep 600 & echo "ended $code"; wait"""
    demo = [*BROKER, "submit", "--wait", "--json", SWEEP]
    with sandbox("--", "sh", "-c", script, "sh", *demo) as process:
        jobs = []
        while (line := process.stdout.readline()).startswith("{"):
            jobs.append(json.loads(line))
        process.terminate()
        code, errors = process.wait(30), process.stderr.read()
    assert line == "ended 0\n", errors
    assert "ignores images" in errors
    assert [job["state"] for job in jobs] == ["succeeded"] * 12
    assert {job["context"] for job in jobs} == {"east", "west"}
    assert code == 42


@pytest.mark.slow
@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 0), (signal.SIGKILL, -9)])
def test_it_serves_until_stopped_and_takes_running_jobs_along(sandbox, tmp_path, number, code):
    with sandbox() as process:
        with broker.Client(exported_url(process)) as client:
            assert {each.name for each in client.contexts() if each.ready} == {"east", "west"}
            client.submit(broker.JobSpec(run="setsid sleep 601 & wait"))
        eventually(lambda: ["sleep", "601"] in processes_in(tmp_path).values())
        [folder] = tmp_path.iterdir()
        assert folder.stat().st_mode & 0o077 == 0
        os.killpg(process.pid, number)
        assert process.wait(30) == code


@pytest.mark.slow
def test_it_ends_with_a_message_when_a_server_dies(sandbox, tmp_path):
    with sandbox() as process:
        exported_url(process)
        running = processes_in(tmp_path).items()
        os.kill(next(pid for pid, argv in running if "--config=scheduler.json" in argv), 9)
        _, errors = process.communicate(timeout=30)
    assert process.returncode == 1
    assert "kube-scheduler of" in errors
    assert "Traceback" not in errors


def test_an_unknown_program_is_refused_before_anything_starts(sandbox):
    with sandbox("--", "no-such-program") as process:
        _, errors = process.communicate()
    assert process.returncode == 2
    assert "no-such-program" in errors
    assert "Starting" not in errors


def test_another_platform_is_told_what_to_use(monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    with pytest.raises(SandboxError, match=r"needs Linux.*Darwin.*WSL"):
        CliRunner().invoke(module.sandbox, catch_exceptions=False)


def test_a_plain_install_is_told_of_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(SandboxError, match=r"kube-broker\[sandbox\]"):
        CliRunner().invoke(module.sandbox, catch_exceptions=False)


def test_loading_the_command_imports_nothing_of_the_extra():
    script = "import sys, workers.cli.sandbox; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {*loaded} & {"arq", "cryptography", "kubernetes_asyncio", "rattler"}


@pytest.mark.slow
def test_the_script_in_the_manual_runs(server_programs):
    manual = (SWEEP.parents[1] / "docs/internals/contributing.md").read_text()
    script = manual.partition("```python\n")[2].partition("```")[0]
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.endswith("/kubeconfig\n")
