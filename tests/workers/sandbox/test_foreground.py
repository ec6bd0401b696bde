"""A command under the sandbox keeps the terminal, and hears each signal once."""

import os
import pty
import signal
import subprocess
import sys

import pytest

# Counts interruptions until it reads a line, and exits with their number.
COUNTER = """
import signal, sys
heard = []
signal.signal(signal.SIGINT, lambda *_: (heard.append(1), print("heard", flush=True)))
print("ready", flush=True)
input()
sys.exit(len(heard))
"""
OWNER = """
import fcntl, os, sys, termios
from workers.sandbox.foreground import run_command
if os.isatty(0):
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
sys.exit(run_command([sys.executable, "-c", sys.argv[1]], {}))
"""


@pytest.mark.parametrize("on_terminal", [True, False])
def test_an_interruption_reaches_the_command_once(on_terminal):
    keys, stdin = pty.openpty() if on_terminal else reversed(os.pipe())
    argv = [sys.executable, "-c", OWNER, COUNTER]
    with subprocess.Popen(argv, stdin=stdin, stdout=subprocess.PIPE, start_new_session=True) as run:
        try:
            assert run.stdout.readline() == b"ready\n"
            if on_terminal:
                os.write(keys, b"\x03")
            else:
                run.send_signal(signal.SIGINT)
            assert run.stdout.readline() == b"heard\n"
            os.write(keys, b"\n")
            assert run.wait(30) == 1
        finally:
            run.kill()
            os.close(keys)
            os.close(stdin)
