"""Child processes that cannot outlive this one. Each runs under `supervisor.py`."""

import asyncio
import contextlib
import functools
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from workers.sandbox import supervisor
from workers.sandbox.errors import SandboxError


class StartError(SandboxError):
    """The program does not exist or cannot be executed."""


@functools.cache
def liveness_pipe() -> tuple[int, int]:
    """A pipe that reads as ended once this process and all its supervisors are gone."""
    return os.pipe()


def plain_environment() -> dict[str, str]:
    """PATH and the locale: none of the user's credentials, proxies or settings."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name in ("PATH", "LANG", "LANGUAGE", "TZ") or name.startswith("LC_")
    }
    return {"PATH": os.defpath, **kept}


class Process:
    """A running command. Its output goes to `log`, or it gets three descriptors as `streams`.

    With neither, it shares our terminal.
    """

    def __init__(
        self,
        argv: Sequence[str | Path],
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        log: Path | None = None,
        streams: tuple[int, int, int] | None = None,
    ) -> None:
        self._log = log
        foreground = log is None and streams is None
        self._socket, theirs = socket.socketpair()
        with theirs, log.open("ab") if log else contextlib.nullcontext() as output:
            stdin, stdout, stderr = streams or (subprocess.DEVNULL if log else None, output, output)
            self._supervisor = subprocess.Popen(
                [sys.executable, "-I", "-S", supervisor.__file__, str(theirs.fileno())],
                cwd=cwd,
                env={k: v for k, v in os.environ.items() if k in ("LD_LIBRARY_PATH", "LC_ALL")},
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                pass_fds=(theirs.fileno(), liveness_pipe()[1]),
                start_new_session=not foreground,
            )
        request = {
            "argv": [str(word) for word in argv],
            "env": plain_environment() if env is None else dict(env),
            "foreground": foreground,
        }
        self._socket.sendall(json.dumps(request).encode() + b"\n")
        with self._socket.makefile("rb") as reader:
            answer = json.loads(reader.readline() or '{"error": "its supervisor was killed"}')
        if "error" in answer:
            self.wait()
            raise StartError(f"Cannot run {argv[0]}: {answer['error']}")
        self.pid: int = answer["pid"]

    @property
    def running(self) -> bool:
        return self._supervisor.poll() is None

    def send_signal(self, number: int) -> None:
        """Signals the command alone. Does nothing once it has ended."""
        with contextlib.suppress(OSError):
            self._socket.send(bytes([number]))

    def wait(self, timeout: float | None = None) -> int:
        """The exit code, or 128 plus the signal, once the command and all it started are gone."""
        code = self._supervisor.wait(timeout)
        self._socket.close()
        return code if code >= 0 else 128 - code

    async def wait_async(self) -> int:
        self._socket.setblocking(False)
        with contextlib.suppress(ConnectionError):
            await asyncio.get_running_loop().sock_recv(self._socket, 1)  # ends with the supervisor
        return await asyncio.to_thread(self.wait)

    def stop(self, grace: float = 10) -> None:
        self.send_signal(signal.SIGTERM)
        try:
            self.wait(grace)
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)
        self.wait()

    def wait_until(self, ready: Callable[[], bool], name: str, timeout: float = 120) -> None:
        """Waits for a server to answer. If it ends or takes too long, says what it last logged."""
        deadline = time.monotonic() + timeout
        while not ready():
            self.require_running(name)
            if time.monotonic() > deadline:
                self.kill()
                raise SandboxError(f"{name} was not ready in {timeout:g} s:\n{self.last_output()}")
            time.sleep(0.05)

    def require_running(self, name: str) -> None:
        if not self.running:
            raise SandboxError(f"{name} ended with code {self.wait()}:\n{self.last_output()}")

    def last_output(self) -> str:
        lines = self._log.read_text(errors="replace").splitlines() if self._log else []
        return "\n".join(lines[-10:])
