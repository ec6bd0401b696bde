"""kube-broker installed into virtual environments of their own."""

import os
import subprocess
import sys

from tests.support.checkout import ROOT
from tests.support.requirements import unavailable


def run(*command, cwd=ROOT, **variables):
    """Its output. It must succeed."""
    done = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""} | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-8000:]
    return done.stdout


def uv(*arguments):
    return run(sys.executable, "-m", "uv", "--quiet", *arguments)


def clone(commit, folder):
    """A fresh clone of this repository, at that commit."""
    found = subprocess.run(["git", "cat-file", "-e", commit], cwd=ROOT, capture_output=True)
    if found.returncode:
        unavailable(f"this checkout's history lacks {commit}. Try `git fetch --unshallow`")
    wanted = run("git", "rev-parse", commit).strip()
    run("git", "clone", "--quiet", "--no-checkout", ROOT, folder)
    run("git", "checkout", "--quiet", wanted, cwd=folder)
    return folder


class Install:
    """A virtual environment. `program` is the command line of its `broker`."""

    def __init__(self, folder, python=sys.executable):
        uv("venv", "--python", python, folder)
        self.folder = folder
        self.python = folder / "bin/python"
        self.program = (str(folder / "bin/broker"),)

    def add(self, *arguments):
        uv("pip", "install", "--python", self.python, *arguments)
        return self

    def version_of(self, package):
        script = f"import importlib.metadata as m; print(m.version({package!r}))"
        return run(self.python, "-c", script).strip()
