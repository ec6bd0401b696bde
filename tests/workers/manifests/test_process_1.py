"""The scripts that are a container's first process, run here under each kind of shell."""

import os
import signal
import subprocess
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from shutil import which

import pytest

from broker.model.job import to_spec
from broker.model.options import options_of
from tests.support.programs import (
    DEBIAN_GUARD,
    INSTALL,
    SAVED,
    SAVER,
    STOPS,
    TRAIN,
    UBUNTU_GUARD,
    USE,
    said,
)
from tests.support.requirements import unavailable
from tests.support.waiting import eventually
from workers.config.context import ContextConfig, ContextSettings
from workers.manifests.inputs import PodInputs
from workers.manifests.pod import final_pod
from workers.sandbox.agent.environment import command_line
from workers.sandbox.processes import Process

pytestmark = pytest.mark.heavy

SITE = ContextConfig("broker", "east", "default", "image", ContextSettings())
TOOLS = "cat sed sleep env tee grep head yes timeout mkdir chmod basename"


@cache
def own_processes():
    """The words that make a command process 1, if this machine allows that.

    The scripts read all of /proc many times over, which is slow where they see all of ours.
    """
    words = ["unshare", "--map-root-user", "--pid", "--mount-proc", "--kill-child", "setsid"]
    words = [which(word) or word for word in words]
    with suppress(OSError, subprocess.CalledProcessError):
        subprocess.run([*words, "true"], check=True, capture_output=True)
        return words
    return []


def terminate(process):
    pid = process.pid
    if own_processes():
        [pid] = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    os.kill(int(pid), signal.SIGTERM)


class Image:
    """Debian has dash as sh, and bash. Fedora has bash as both, and Alpine BusyBox alone."""

    def __init__(self, kind, folder, running):
        self.has_bash = kind != "alpine"
        self._folder, self._running = folder, running
        self._bin = folder / "bin"
        self._bin.mkdir()
        for name in (*TOOLS.split(), "sh", *["bash"] * self.has_bash):
            wanted = {"debian": name, "fedora": "bash" if name == "sh" else name}.get(
                kind, "busybox"
            )
            (self._bin / name).symlink_to(which(wanted) or unavailable(f"needs {wanted}"))

    def start(self, name, job, bashrc=None):
        spec, home = to_spec(job), self._folder / name
        home.mkdir()
        if bashrc is not None:
            (home / ".bashrc").write_text(bashrc)
        pod = final_pod(PodInputs(SITE, "ada", spec, options_of(spec.resources)[0]), None, None)
        main = pod["spec"]["containers"][0]
        argv = [word.replace("/bin/sh", f"{self._bin}/sh") for word in command_line(main, {})]
        env = {each["name"]: each.get("value", "") for each in main["env"]}
        env |= {"PATH": str(self._bin), "HOME": str(home), "SAVER": SAVER}
        env["BROKER_RESULT"] = str(home / "result")
        process = Process([*own_processes(), *argv], env=env, cwd=home, log=home / "output")
        self._running.callback(process.kill)
        return process

    def log(self, name):
        return said((self._folder / name / "output").read_text().splitlines())

    def stop_all(self, jobs):
        """The exit code and the log of each."""
        processes = {name: self.start(name, job) for name, job in jobs.items()}
        for name, process in processes.items():
            eventually(lambda name=name: "ready" in self.log(name))
            terminate(process)
        return {name: (_end_of(each), self.log(name)) for name, each in processes.items()}


def _end_of(process):
    try:
        return process.wait(25)
    except subprocess.TimeoutExpired:
        return "it hangs"


@pytest.fixture(params=["debian", "fedora", "alpine"])
def image(request, tmp_path):
    if not Path("/usr/bin/python3").exists():
        unavailable("needs /usr/bin/python3")
    with ExitStack() as running:
        yield Image(request.param, tmp_path, running)


def test_programs_save_and_nothing_hangs(image):
    stops = {name: each for name, each in STOPS.items() if image.has_bash or not each.needs_bash}
    ended = image.stop_all({name: {"run": each.run} for name, each in stops.items()})
    assert ended == {name: (143, each.log) for name, each in stops.items()}


def test_a_command_that_is_a_shell(image):
    scripts = {
        "piped": f"{TRAIN} | tee log",
        "handles it": f"exec {TRAIN}",
        "forwards it": f"trap 'kill $!; wait $!; exit 9' TERM; {TRAIN} & wait",
    }
    jobs = {name: {"command": ["sh", "-c", script]} for name, script in scripts.items()}
    assert image.stop_all(jobs) == {
        "piped": (143, SAVED),
        "handles it": (7, SAVED),
        "forwards it": (9, SAVED),
    }
    words = ["sh", "-c", 'echo "$0|$1|$job"; exit 3', "a b", "$(HOME) *"]
    assert image.start("ends", {"command": words, "envs": {"job": "mine"}}).wait(15) == 3
    assert image.log("ends") == ("a b|$(HOME) *|mine",)


@pytest.mark.parametrize("before", [None, DEBIAN_GUARD, UBUNTU_GUARD], ids=["no", "deb", "ubu"])
def test_run_gets_what_setup_adds_to_bashrc(image, before):
    assert image.start("home", {"setup": INSTALL, "run": USE}, before).wait(15) == 0
    assert image.log("home") == ("tool e a$-b 0 home",)


def test_bashrc_is_read_only_if_setup_has_to_do_with_it(image):
    jobs = {
        "untouched": {"setup": "true"},
        "no setup": {},
        "there already": {"setup": "grep -q A= ~/.bashrc || echo A=image >>~/.bashrc"},
        "by an installer": {"setup": "echo A=setup >>~/.bash''rc"},
    }
    for name, job in jobs.items():
        job |= {"run": 'echo "$A $shell"', "envs": {"A": "job", "shell": "mine"}}
        assert image.start(name, job, "A=image\n").wait(15) == 0
    expected = ["job mine", "job mine", "image mine", "setup mine"]
    assert [line for name in jobs for line in image.log(name)] == expected


@pytest.mark.parametrize("image", ["debian"], indirect=True)
@pytest.mark.parametrize("line", ["exec sh", "exit 0", "if ("])
def test_bashrc_cannot_take_the_place_of_run(image, line):
    job = {"setup": f"echo '{line}' >>~/.bashrc", "run": "exit 5"}
    assert image.start("home", job).wait(15) == 5
