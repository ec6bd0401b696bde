"""A script that removes a private folder once its parent and all supervisors have ended.

They hold the writing end of this script's standard input. Removing the folder any sooner would
race with servers that still write to it. Runs on the standard library alone.
"""

import contextlib
import os
import shutil
import signal
import sys
from pathlib import Path


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    # What is left is in folders that a job made read-only.
    for parent, names, _ in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if not path.is_symlink():
                with contextlib.suppress(OSError):
                    path.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.stdin.buffer.read()
    remove(Path(sys.argv[1]))
