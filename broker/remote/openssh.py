"""The user's side of SSH: a key for jobs, and what OpenSSH must be told. Never in ~/.ssh."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from broker.errors import InvalidInput, Refused
from broker.text import decode

_PUBLIC_KEY = re.compile(r"((?:ssh|ecdsa|sk)-[\w@.-]+ [A-Za-z0-9+/]+=*)(?:\s|$)", re.ASCII)
_MAX_KEY_BYTES = 16_384


def program(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise Refused(f"There is no {name} on this machine's PATH. Install OpenSSH's client.")


def identity(named: str | None) -> Path:
    """The private key's file. The usual one is made on first use."""
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "broker", "ssh-key")
    # Path.expanduser raises where there is no home, as in some containers.
    path = Path(os.path.expanduser(named or usual)).absolute()  # noqa: PTH111
    if not named and not _public(path).exists():
        _create(path)
    public_key_of(path)
    return path


def public_key_of(path: Path) -> str:
    """Without its comment. The private key is never read."""
    public = _public(path)
    try:
        with public.open("rb") as file:
            match = _PUBLIC_KEY.match(decode(file.read(_MAX_KEY_BYTES), strict=False).strip())
    except OSError as error:
        raise InvalidInput(f"{public}: cannot read the public key: {error.strerror}.") from None
    if not match:
        raise InvalidInput(f"{public}: this is not an OpenSSH public key.")
    return match[1]


def options(user: str, key: Path, variables: Mapping[str, str]) -> list[str]:
    """Lines of ssh_config. `variables` are set for the proxy."""
    setting = ["env", *map("=".join, variables.items())] if variables else []
    # -P keeps a folder named `broker`, wherever ssh is run, from being imported.
    words = [*setting, sys.executable, "-P", "-m", "broker", "ssh", "--identity", str(key)]
    if not "".join(words).isprintable() or "${" in str(key):
        raise InvalidInput(
            "ssh cannot use a path or setting that contains ${ or a control character."
        )
    quoted_key = re.sub(r'["\\]', r"\\\g<0>", str(key))
    return [
        f"User {user}",
        f"ProxyCommand {_without_tokens(shlex.join(words))} --proxy '%r@%h'",
        f'IdentityFile "{_without_tokens(quoted_key)}"',
        "IdentitiesOnly yes",
        # Each pod has a new host key, and the tunnel has already proved whose pod it is.
        "StrictHostKeyChecking no",
        "UserKnownHostsFile /dev/null",
        "LogLevel ERROR",
    ]


def _without_tokens(text: str) -> str:
    return text.replace("%", "%%")


def _public(path: Path) -> Path:
    return path if path.suffix == ".pub" else Path(f"{path}.pub")


def _create(path: Path) -> None:
    """Of several that race, the first key stands, and all derive the same public half from it."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            new_key = Path(folder, "key")
            _keygen("-q", "-t", "ed25519", "-N", "", "-C", "broker", "-f", new_key)
            with suppress(FileExistsError):
                path.hardlink_to(new_key)
            _public(new_key).write_bytes(_keygen("-y", "-P", "", "-f", path))
            _public(new_key).replace(_public(path))
    except OSError as error:
        raise InvalidInput(f"{path}: cannot write the key: {error.strerror}.") from None


def _keygen(*arguments: str | Path) -> bytes:
    command = [program("ssh-keygen"), *arguments]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise Refused(f"ssh-keygen failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
