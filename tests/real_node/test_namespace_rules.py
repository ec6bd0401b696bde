"""Real containers in a namespace with every kind of rule, which is then deleted."""

import os

from tests.support.git_server import HOST, PORT
from tests.support.jobs import pods_of
from tests.support.namespace_rules import NAMESPACES, add_limit_range, enforce
from tests.support.rbac import allowing
from tests.support.real_data import KEYS, endings, send
from tests.support.s3 import ENDPOINT
from tests.support.uploads import make
from tests.support.waiting import eventually

SPACE = "strict"
SIZES = {
    "type": "Container",
    "min": {"cpu": "20m", "memory": "16Mi"},
    "default": {"cpu": "500m", "memory": "64Mi", "ephemeral-storage": "100Mi"},
    "defaultRequest": {"cpu": "20m", "ephemeral-storage": "1Mi"},
}
PLAIN = """
set -e
touch here ~/there && mkdir -p ~/.local/bin && printf '#!/bin/sh\\nid -u' > ~/.local/bin/installed
chmod +x ~/.local/bin/installed && installed > "$BROKER_RESULT"
"""
UNEVEN = '[ "$RANK" = 1 ] || until [ -e ~/go ]; do sleep 0.2; done; echo 7 > "$BROKER_RESULT"'
RANKS = 'grep -q hello hello && touch new && { [ "$RANK" = 1 ] || ssh rank-1 true; }'


def strict_worker(installation, real_node):
    """Its account is in the namespace too, as `broker kubeconfig` makes it."""
    real_node.create(NAMESPACES, {"metadata": {"name": SPACE}})
    enforce(real_node, SPACE, "restricted")
    add_limit_range(real_node, SPACE, "sizes", SIZES)
    quotas, hard = f"{NAMESPACES}/{SPACE}/resourcequotas", {"limits.cpu": "20"}
    real_node.create(quotas, {"metadata": {"name": "team"}, "spec": {"hard": hard}})
    eventually(lambda: real_node.get(f"{quotas}/team").get("status"))

    data = {"rclone_image": os.environ["REAL_NODE_RCLONE"], "s3_endpoint": ENDPOINT, "cpus": 0.01}
    settings = allowing(real_node.name, namespace=SPACE, data=data)
    settings["default_image"] = real_node.image
    issued = installation.run("kubeconfig", clusters=[os.environ["KUBECONFIG"]], settings=settings)
    assert issued.returncode == 0, issued.stderr
    (kubeconfig := installation.folder / "kubeconfig").write_text(issued.stdout)
    installation.start_worker(kubeconfig, settings=settings, ready=[real_node.name])


def is_ready_again(pod):
    status = pod["status"]
    [done] = [c for c in status.get("initContainerStatuses", ()) if c["name"] == "await-done"] or [
        {}
    ]
    conditions = {each["type"]: each["status"] for each in status.get("conditions", ())}
    return done.get("restartCount") == 1 and conditions["Ready"] == "True"


def test_a_strict_namespace(installation, real_node, git_server, store):
    strict_worker(installation, real_node)
    client = installation.client
    client.create_secret("git", {"key": (git_server / "deploy").read_text()}, kind="git-ssh")
    client.create_secret("keys", KEYS, kind="env")
    work = str(make(git_server / "work", {"hello": "hello"}))
    sent = send(
        client,
        plain={"run": PLAIN},
        ranks={"num_nodes": 2, "ssh": True, "workdir": work, "run": RANKS},
        fetching={
            "workdir": {"url": f"ssh://root@{HOST}:{PORT}/repo"},
            "file_mounts": {"~/data": "s3://data/set", "~/hello": f"{work}/hello"},
            "secrets": ["git", "keys"],
            "run": "grep -q hello greeting && grep -q deep ~/data/a/b && grep -q hello ~/hello",
        },
        kueue={
            "num_nodes": 2,
            "config": {"kubernetes": {"kueue": {"local_queue_name": "any"}}},
            "run": UNEVEN,
        },
    )

    # Kueue would evict the group if its finished rank were not Ready.
    eventually(lambda: any(map(is_ready_again, pods_of(real_node, sent["kueue"]))), 120)
    installation.until(sent["kueue"], state="running")
    assert installation.run("exec", sent["kueue"].id, "--", "touch", "go").returncode == 0
    ended = endings(client, sent)
    said = {name: [line.text for line in client.logs(each.id)] for name, each in ended.items()}
    assert {(each.state, each.attempt) for each in ended.values()} == {("succeeded", 1)}, said
    assert (ended["plain"].result, ended["kueue"].result) == (1000, 7)

    # Kubernetes deletes the pods first, so the worker's account lasts until they are gone.
    installation.until(send(client, last={"run": "sleep 600"})["last"], state="running")
    real_node.delete(f"{NAMESPACES}/{SPACE}")
    eventually(
        lambda: SPACE not in [n["metadata"]["name"] for n in real_node.get(NAMESPACES)["items"]], 90
    )
