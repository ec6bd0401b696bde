"""A `broker` for shell scripts, which has each of its runs forked (see `forking.py`)."""

import marshal
import os
import socketserver
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

from tests.support import forking

# It imports only what is built into Python, so that it starts in a few milliseconds.
_PROGRAM = """#!/bin/sh
exec '{python}' -I -S -c '
import _socket, marshal, posix, sys
line = _socket.socket(_socket.AF_UNIX)
line.connect("{socket}")
line.sendall(marshal.dumps((posix.getpid(), sys.argv[1:], posix.environ, posix.getcwd())))
line.shutdown(_socket.SHUT_WR)
sys.exit(line.recv(1)[0])
' "$@"
"""


def path_with_broker(rest=None):
    """A value for PATH that leads to that `broker`, and to our `python`."""
    folders = (_folder().name, str(Path(sys.executable).parent), rest or os.environ["PATH"])
    return os.pathsep.join(folders)


class _Run(socketserver.StreamRequestHandler):
    def handle(self):
        pid, arguments, variables, cwd = marshal.loads(self.rfile.read())
        env = {os.fsdecode(name): os.fsdecode(value) for name, value in variables.items()}
        stdin, stdout, stderr = (Path(f"/proc/{pid}/fd/{number}") for number in range(3))
        run = forking.start(arguments, env, cwd=cwd, stdin=stdin, stdout=stdout, stderr=stderr)
        code = run.wait()
        self.wfile.write(bytes([code if code >= 0 else 128 - code]))


@cache
def _folder():
    folder = tempfile.TemporaryDirectory()
    socket, program = Path(folder.name, "socket"), Path(folder.name, "broker")
    server = socketserver.ThreadingUnixStreamServer(str(socket), _Run)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    program.write_text(_PROGRAM.format(python=sys.executable, socket=socket))
    program.chmod(0o755)
    return folder
