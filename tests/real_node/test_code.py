"""Workdirs and uploaded files in real containers, as root and not."""

import random
import subprocess

from tests.support.git_server import HOST, PORT
from tests.support.jobs import no_pod_is_left
from tests.support.real_jobs import job, start
from tests.support.uploads import make

LOOK = """
set -e
cmp big /data/big && ./tool.sh && echo more >> src/a.txt && touch new src/new /data/new
[ "$(cd ~/sky_workdir && pwd -P)" = "$PWD" ] && [ ! -e run.log ] && [ -s /etc/passwd ]
[ "$(stat -c %a ~/.ssh/key)" = 600 ] && [ "$(cat -- '-odd $(name)'*)" = odd ]
printf '"%s"' "$(echo $(id -u) $(cat link src/b.txt /etc/app.conf ~/.ssh/key))" > "$BROKER_RESULT"
"""


def as_user(user):
    spec = {"securityContext": {"runAsUser": user}}
    return {"config": {"kubernetes": {"pod_config": {"spec": spec}}}}


def test_uploads_and_clones(installation, real_node, git_server):
    client = start(installation, real_node)
    big = random.Random(1).randbytes(3_000_000)
    files = {"src/a.txt": "a\n", "big": big, "tool.sh": "#!/bin/sh\n", "-odd $(name)\n" * 9: "odd"}
    work = make(git_server / "work", files | {"run.log": "", ".gitignore": "*.log"})
    (work / "tool.sh").chmod(0o755)
    (work / "link").symlink_to(work / "src/a.txt")
    more = make(git_server / "more", {"b": "b\n", "key": "k\n", "data/big": big})
    (more / "key").chmod(0o600)
    sources = {"src/b.txt": "b", "/etc/app.conf": "b", "~/.ssh/key": "key", "/data": "data"}
    uploads = {
        "workdir": str(work),
        "file_mounts": {target: str(more / name) for target, name in sources.items()},
    }
    client.create_secret("git", {"key": (git_server / "deploy").read_text()}, kind="git-ssh")
    commit = subprocess.check_output(["git", "-C", git_server / "repo", "rev-parse", "HEAD"])
    url = f"ssh://root@{HOST}:{PORT}/repo"
    clone = job("git status -s | grep -q b && grep -q hello greeting") | {
        "workdir": {"url": url, "ref": commit.decode()[:10]},
        "file_mounts": {"./": str(more / "b")},
    }
    jobs = [
        job(LOOK) | uploads,
        job(LOOK) | uploads | as_user(1000) | {"num_nodes": 2},
        job(None) | {"command": ["cat", "src/a.txt"], "workdir": str(work)},
        clone | as_user(1000),
        job("true") | {"workdir": {"url": url, "ref": "no-such-branch"}},
        job("true") | {"file_mounts": {"~/b": str(more / "b")}} | as_user(1234),
    ]
    done = client.wait_many([each.id for each in client.submit_many(jobs)], 150)
    said = ["\n".join(line.text for line in client.logs(each.id)) for each in done]

    assert [each.state for each in done] == ["succeeded"] * 4 + ["failed"] * 2, (done, said)
    assert [each.result for each in done[:2]] == ["0 a more b b k", "1000 a more b b k"]
    assert said[2] == "a"
    assert (done[4].reason, "no-such-branch" in said[4]) == ("InitFailed", True)
    assert "file_mounts: cannot write ~/b" in said[5]
    no_pod_is_left(real_node)
