"""Runs one command, and kills all that it started when the command or our parent ends.

A parent that gets SIGKILL cannot clean up, so this small process does. It holds one end of a
socket whose other end closes with the parent. As a subreaper it inherits every orphan below it,
so even a daemon that has left its process group is found.

On the socket, the parent sends one JSON line (argv, env, foreground) and gets one back (pid or
error). Each further byte is a signal for the command. The exit code is the command's, or 128 plus
its signal. This file runs as a script, on the standard library alone, so that it starts quickly.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import select
import signal
import socket
import subprocess
import sys
import termios

START_FAILED = 128

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def supervise(parent: socket.socket) -> int:
    prctl = ctypes.CDLL(None).prctl
    prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signals = _signals_as_bytes()
    with parent.makefile("rb") as reader:
        line = reader.readline()
    if not line.endswith(b"\n"):
        return START_FAILED
    request = json.loads(line)

    def prepare() -> None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        if not request["foreground"] and os.isatty(0):
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)  # so that Ctrl-C and job control work

    try:
        command = subprocess.Popen(
            request["argv"],
            env=request["env"],
            start_new_session=not request["foreground"],
            preexec_fn=prepare,
        )
    except (OSError, ValueError) as error:
        _reply(parent, {"error": getattr(error, "strerror", None) or str(error)})
        return START_FAILED
    try:
        if request["foreground"]:
            os.setpgid(0, 0)  # out of reach of a SIGKILL to the parent's whole group
        _reply(parent, {"pid": command.pid})
        return _serve(command.pid, parent, signals)
    finally:
        _kill_descendants()


def _signals_as_bytes() -> int:
    readable, writable = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writable, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, lambda *_: None)
    return readable


def _reply(parent: socket.socket, answer: dict[str, object]) -> None:
    with contextlib.suppress(ConnectionError):
        parent.sendall(json.dumps(answer).encode() + b"\n")


def _serve(command: int, parent: socket.socket, signals: int) -> int:
    """Passes on signals and reaps orphans until the command or the parent is gone."""
    while True:
        ready, _, _ = select.select([parent.fileno(), signals], [], [])
        if signals in ready and signal.SIGTERM in os.read(signals, 4096):
            os.kill(command, signal.SIGTERM)
        if parent.fileno() in ready:
            try:
                wanted = parent.recv(64)
            except ConnectionError:
                wanted = b""
            if not wanted:
                return 128 + signal.SIGKILL
            for number in wanted:
                os.kill(command, number)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == command:
                code = os.waitstatus_to_exitcode(ended[1])
                return code if code >= 0 else 128 - code


def _kill_descendants() -> None:
    # Only direct children are signalled: until they are reaped, their ids cannot be reused.
    # Their own children then become ours, for the next round.
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            children = _children()
            for child in children:
                with contextlib.suppress(PermissionError):  # started with sudo
                    os.kill(child, signal.SIGKILL)
            for child in children:
                os.waitpid(child, 0)


def _children() -> list[int]:
    found = []
    for entry in os.scandir("/proc"):
        if entry.name.isdigit():
            with contextlib.suppress(OSError, IndexError), open(f"{entry.path}/stat", "rb") as stat:  # noqa: PTH123
                if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.append(int(entry.name))
    return found


if __name__ == "__main__":
    # select() takes low numbers only, and a busy parent's descriptors are high.
    sys.exit(supervise(socket.socket(fileno=os.dup(int(sys.argv[1])))))
