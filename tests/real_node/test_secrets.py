"""Secrets as a real kubelet mounts them, and `git clone` from an sshd on the cluster's bridge."""

from tests.support.git_server import HOST, PORT

CLONE = f"""
git clone -q ssh://root@{HOST}:{PORT}/repo /tmp/clone 2> /tmp/said || {{
  grep -q "Host key verification failed" /tmp/said && exit 7
  exit 1
}}
touch "$BROKER_SECRETS/files/new" 2> /dev/null && exit 9
found="$(id -u) $(cat /tmp/clone/greeting) $(cat "$BROKER_SECRETS/files/a/b/c")"
printf '"%s"' "$found" > "$BROKER_RESULT"
"""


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
