"""Starts `broker` as a process of its own, without the second that its imports take.

The process is forked from a server that has imported everything. It has its own id, environment,
folder, streams, signals and exit code. Another install of `broker` is started in the usual way,
and so is one whose variables Python reads as it starts, such as PYTHONPROFILEIMPORTTIME.
"""

import atexit
import multiprocessing
import multiprocessing.connection
import multiprocessing.forkserver
import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, chdir, suppress
from functools import cache
from pathlib import Path

from tests.support.checkout import ROOT

BROKER = (sys.executable, "-m", "broker")

_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ")
# multiprocessing can lose an exit code that two threads ask for at once.
_LOCK = threading.Lock()


def start(arguments, env, *, stdout, stderr, stdin=os.devnull, cwd=None, program=BROKER):
    """A `Popen`, or something like one. The streams are paths, and output is appended."""
    arguments = [str(each) for each in arguments]
    env = {name: str(value) for name, value in env.items()}
    if program == BROKER and _start_up_variables(env) == _start_up_variables(os.environ):
        return _Forked(arguments, env, cwd or Path.cwd(), (stdin, stdout, stderr))
    with ExitStack() as files:
        return subprocess.Popen(
            [*program, *arguments],
            env=env,
            cwd=cwd,
            stdin=files.enter_context(Path(stdin).open("rb")),
            stdout=files.enter_context(stdout.open("ab")),
            stderr=files.enter_context(stderr.open("ab")),
        )


def run(arguments, env, *, stdin="", cwd=None, program=BROKER, timeout=90):
    """Like `subprocess.run`, with the output captured as text."""
    with tempfile.TemporaryDirectory() as folder:
        streams = {name: Path(folder, name) for name in ("stdin", "stdout", "stderr")}
        streams["stdin"].write_text(stdin)
        process = start(arguments, env, cwd=cwd, program=program, **streams)
        try:
            code = process.wait(timeout)
        finally:
            process.kill()
        said = streams["stdout"].read_text(), streams["stderr"].read_text()
    return subprocess.CompletedProcess([*program, *arguments], code, *said)


def _start_up_variables(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}


class _Forked:
    """The part of `Popen` that tests use."""

    def __init__(self, arguments, env, cwd, streams):
        for output in streams[1:]:
            output.open("ab").close()
        self.args = [*BROKER, *arguments]
        with _LOCK:
            self._process = _server().Process(target=_main, args=(arguments, env, cwd, streams))
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        with _LOCK:
            return self._process.exitcode

    def wait(self, timeout=None):
        if self.poll() is None:
            multiprocessing.connection.wait([self._process.sentinel], timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


@cache
def _server():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.support.preload"])
    with chdir(ROOT):  # where it finds that module
        multiprocessing.forkserver.ensure_running()
    # Or multiprocessing would wait for ever for a process that a failed test has left.
    atexit.register(lambda: [each.kill() for each in context.active_children()])
    return context


def _main(arguments, env, cwd, streams):
    """Runs in the forked process, and leaves it as `python -m broker` would have found it."""
    from broker.cli import main

    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    sys.path.insert(0, str(cwd))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number, (path, mode) in enumerate(zip(streams, ("rb", "ab", "ab"), strict=True)):
        with Path(path).open(mode) as file:
            os.dup2(file.fileno(), number)
    sys.stdin = os.fdopen(0, closefd=False)
    sys.stdout = os.fdopen(1, "w", closefd=False)
    sys.stderr = os.fdopen(2, "w", 1, errors="backslashreplace", closefd=False)
    main(arguments, prog_name="broker")
