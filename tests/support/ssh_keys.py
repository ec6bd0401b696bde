"""Throwaway SSH keys."""

import shutil
import subprocess
from pathlib import Path

from tests.support.requirements import unavailable


def new_key(path: Path, *options: str, passphrase: str = "") -> Path:
    if not shutil.which("ssh-keygen"):
        unavailable("needs ssh-keygen, from openssh-client")
    kind = options or ("-t", "ed25519")
    subprocess.run(["ssh-keygen", "-q", *kind, "-N", passphrase, "-C", "", "-f", path], check=True)
    return path
