"""Secrets as a real kubelet mounts them, and `git clone` from an sshd on the cluster's bridge."""

import os
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.requirements import unavailable
from tests.support.ssh_keys import new_key
from tests.support.waiting import eventually

SSHD = "/usr/sbin/sshd"
HOST, PORT = "10.88.0.1", 2222
CLONE = f"""
git clone -q ssh://root@{HOST}:{PORT}/repo /tmp/clone 2> /tmp/said || {{
  grep -q "Host key verification failed" /tmp/said && exit 7
  exit 1
}}
touch "$BROKER_SECRETS/files/new" 2> /dev/null && exit 9
found="$(id -u) $(cat /tmp/clone/greeting) $(cat "$BROKER_SECRETS/files/a/b/c")"
printf '"%s"' "$found" > "$BROKER_RESULT"
"""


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


def test_git_clone_as_root_and_not(installation, real_node, git_server):
    installation.start_worker(real_node, settings={"default_image": real_node.image})
    client = installation.client
    client.create_secret("files", {"a/b/c": "nested"}, kind="default")
    key = (git_server / "deploy").read_text().replace("\n", "\r\n").strip()

    def clone(name, users, host_key=None):
        hosts = {"known_hosts": f"[{HOST}]:{PORT} {host_key.read_text()}"} if host_key else {}
        client.create_secret(name, {"key": key, **hosts}, kind="git-ssh")
        sent = client.submit_many(
            {
                "run": CLONE,
                "resources": {"cpus": 0.1, "memory": "100Mi"},
                "config": {
                    "kubernetes": {"pod_config": {"spec": {"securityContext": {"runAsUser": user}}}}
                },
            }
            for user in users
        )
        return client.wait_many([each.id for each in sent], 120)

    both = ["0 hello nested", "1000 hello nested"]
    assert [job.result for job in clone("first-use", [0, 1000])] == both
    checked = clone("checked", [0, 1000], git_server / "host.pub")
    assert [job.result for job in checked] == both
    [refused] = clone("wrong-host", [1000], git_server / "deploy.pub")
    assert (refused.state, refused.exit_code) == ("failed", 7)
