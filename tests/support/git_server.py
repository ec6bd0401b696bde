"""An sshd that serves a git repository on the real node's bridge."""

import os
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.requirements import unavailable
from tests.support.ssh_keys import new_key
from tests.support.waiting import eventually

HOST, PORT = "10.88.0.1", 2222
SSHD = "/usr/sbin/sshd"


@pytest.fixture
def git_server(real_node, tmp_path):
    """Serves one repository to the holder of `deploy`."""
    if not Path(SSHD).exists():
        unavailable("needs sshd, from openssh-server")
    repo = tmp_path / "repo"
    repo.mkdir()
    (repo / "greeting").write_text("hello\n")
    git = ["git", "-C", repo, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in ("init -q", "add .", "commit -qm greeting"):
        subprocess.run([*git, *words.split()], check=True, env={"PATH": os.defpath})
    settings = {
        "ListenAddress": f"{HOST}:{PORT}",
        "HostKey": new_key(tmp_path / "host"),
        "AuthorizedKeysFile": f"{new_key(tmp_path / 'deploy')}.pub",
        "AuthenticationMethods": "publickey",
        "ForceCommand": f"git-upload-pack {repo}",
        "StrictModes": "no",
        "PidFile": "none",
    }
    (tmp_path / "sshd").write_text("".join(f"{k} {v}\n" for k, v in settings.items()))
    Path("/run/sshd").mkdir(exist_ok=True)  # /run is this cluster's own

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex((HOST, PORT)) == 0

    with subprocess.Popen([SSHD, "-D", "-e", "-f", tmp_path / "sshd"]) as server:
        try:
            eventually(listening)
            yield tmp_path
        finally:
            server.terminate()
