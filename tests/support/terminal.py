"""Running `broker` as a user does, in a process of its own."""

import json
import signal
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support import forking
from tests.support.forking import BROKER
from tests.support.shell import path_with_broker


@dataclass
class Terminal:
    folder: Path
    env: dict

    def run(self, *args, stdin="", code=0, **env):
        done = forking.run(args, self.env | env, stdin=stdin, cwd=self.folder)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == code, done.stderr
        return done

    def shell(self, script, **env):
        done = subprocess.run(
            ["sh", "-ec", script],
            capture_output=True,
            text=True,
            cwd=self.folder,
            env=self.env | {"PATH": path_with_broker()} | env,
        )
        assert done.returncode == 0, done.stderr
        return done

    def json(self, *args, **options):
        return [
            json.loads(line) for line in self.run(*args, "--json", **options).stdout.splitlines()
        ]

    def submit(self, *jobs, flags=(), **options):
        return self.json("submit", "-", *flags, stdin=json.dumps(jobs), **options)

    @contextmanager
    def start(self, *args, stderr=subprocess.PIPE):
        with subprocess.Popen(
            [*BROKER, *args],
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            cwd=self.folder,
            env=self.env,
            # A test run in the background inherits an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            try:
                yield process
            finally:
                process.kill()
