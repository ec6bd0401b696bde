"""What `broker sandbox` does once all is ready: run a command, or wait to be stopped."""

import os
import shutil
import signal
import sysconfig
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from broker.errors import InvalidInput
from workers.sandbox.processes import Process


def require_program(name: str) -> None:
    if not shutil.which(name, path=_search_path()):
        raise InvalidInput(
            f"Cannot run {name!r}: there is no such program, or it is not executable."
        )


def run_command(argv: Sequence[str], settings: Mapping[str, str]) -> int:
    """Returns its exit code. A signal that would end us is the command's to act on."""
    command: Process | None = None
    early: list[int] = []

    def forward_signal(number: int) -> None:
        if command is None:
            early.append(number)
        elif number != signal.SIGINT or not _owns_terminal():  # Ctrl-C has reached it already
            command.send_signal(number)

    with _on_stop_signal(forward_signal):
        command = Process(argv, env={**os.environ, **settings, "PATH": _search_path()})
        for number in early:
            command.send_signal(number)
        return command.wait()


def wait_for_stop(announce: Callable[[], None], check: Callable[[], None]) -> None:
    """Calls `announce` once a signal would be a clean stop, then `check` until one comes."""
    received: list[int] = []
    with _on_stop_signal(received.append):
        announce()
        while not received:
            check()
            time.sleep(0.2)


def _search_path() -> str:
    # `.venv/bin/broker sandbox -- broker jobs` then works without activating the environment.
    return os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])


def _owns_terminal() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


@contextmanager
def _on_stop_signal(handle: Callable[[int], None]) -> Iterator[None]:
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)
    before = {each: signal.signal(each, lambda number, _: handle(number)) for each in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
