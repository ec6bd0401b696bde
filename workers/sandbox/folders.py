"""Folders and files that only this user can read."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from workers.sandbox import folder_cleanup
from workers.sandbox.processes import liveness_pipe


@contextmanager
def private_folder() -> Iterator[Path]:
    """A temporary folder that is removed however this process ends."""
    folder = Path(tempfile.mkdtemp(prefix="broker-sandbox-"))
    cleaner = subprocess.Popen(
        [sys.executable, "-I", "-S", folder_cleanup.__file__, folder],
        stdin=liveness_pipe()[0],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield folder
    finally:
        folder_cleanup.remove(folder)
        cleaner.kill()
        cleaner.wait()


def make_private(folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    return folder.absolute()


def write_private(path: Path, text: str) -> Path:
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(text)
    return path
