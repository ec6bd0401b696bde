"""Uploads from the command line to a job's process, on the sandbox's nodes."""

import json
import os
import subprocess

import redis

from broker.model.signing import public_key_of
from broker.store.signing_key import KeyFile
from tests.support.jobs import Gate, job, no_pod_is_left
from tests.support.uploads import make
from tests.support.waiting import eventually

TASK = """
workdir: ~/work
file_mounts: {~/.netrc: ~/note, more/: ~/note}
matrix: {WHERE: [1, 2]}
retries: 1
run: |
  [ "$BROKER_ATTEMPT$WHERE" != 12 ] || { rm code; exit 1; }
  printf '"%s"' "$(cat code ~/.netrc ~/sky_workdir/more/note)" > "$BROKER_RESULT"
"""


def test_signed_and_under_redis_users_in_two_contexts(
    guarded,
    guarded_installation,
    cluster,
    second_cluster,
    tmp_path,
):
    make(tmp_path, {"work/code": "c", "note": "n", "task.yaml": TASK})
    key = KeyFile(tmp_path / "key").create()
    for each in (cluster, second_cluster):
        each.add_node("node", cpus=1)
    settings = {"owners": {"ada": {"public_keys": [public_key_of(key)]}}}
    guarded_installation.start_worker(
        cluster, second_cluster, settings=settings, BROKER_REDIS_URL=guarded.tls("worker")
    )

    def run(*arguments):
        own = {"BROKER_SIGNING_KEY": str(tmp_path / "key"), "HOME": str(tmp_path)}
        done = guarded_installation.run(*arguments, "--json", tmp_path / "task.yaml", **own)
        assert done.returncode == 0, done.stdout + done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    assert run("render")[0]["spec"]["containers"][0]["workingDir"] == "/broker/workdir"
    jobs = sorted(run("submit", "--wait"), key=lambda each: each["attempt"])
    assert [(each["result"], each["attempt"]) for each in jobs] == [("cnn", 1), ("cnn", 2)]
    starts = [each for each in guarded_installation.client.events() if each.type == "job.starting"]
    assert {each.context for each in starts} == {"east", "west"}


def test_a_worker_dies_in_the_middle_and_the_next_starts_over(installation, cluster, tmp_path):
    cluster.add_node("node")
    settings = {"lease": 1, "fence": 0}
    first = installation.start_worker(cluster, settings=settings)
    client, store = installation.client, redis.Redis.from_url(installation.redis_url)
    work = make(tmp_path / "work", {"big": os.urandom(2_000_000)})
    gate = Gate(tmp_path / "gate")
    before = job(gate.script, name="before")
    sent = client.submit_many(
        [before, job(f"cmp big {work}/big", workdir=str(work), after=["before"])]
    )[1]
    installation.until(sent, state="queued")

    # While any command waits, a worker that lacks a part keeps trying.
    [upload] = store.keys(f"{installation.prefix}:upload:*")
    part = store.hget(upload, 2)
    store.hdel(upload, 2)
    store.zadd(f"{installation.prefix}:commands", {"far-off": 10**14})
    gate.open()
    eventually(lambda: list(cluster.plane.folder.glob("agent/pods/*/volumes/*/workdir/big")))
    first.kill()
    store.hset(upload, 2, part)
    installation.start_worker(cluster, settings=settings)
    done = client.wait(sent.id, 60)
    assert (done.state, done.attempt) == ("succeeded", 1), done.message

    store.hdel(upload, 2)
    store.delete(f"{installation.prefix}:commands")
    retry, repository = client.retry(sent.id), make(tmp_path / "repository", {"a": "tagged"})
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=t@example.invalid"]
    for words in ("init -q", "add .", "commit -qm a", "tag v1", "rm -q a", "commit -qm b"):
        subprocess.run([*git, *words.split()], check=True, env={"PATH": os.defpath})
    clone = client.submit(
        job("grep tagged a", workdir={"url": f"file://{repository}", "ref": "v1"})
    )
    file = make(tmp_path, {"file": ""}) / "file"
    clash = client.submit(job("true", file_mounts={"a": str(file), "a/b": str(file)}))
    absolute = client.submit(job("true", file_mounts={"/data/a": str(file)}))
    lost, cloned, clashed, _ = client.wait_many([retry.id, clone.id, clash.id, absolute.id], 60)
    assert (clashed.reason, "file_mounts.a/b" in clashed.message) == ("UploadFailed", True)
    assert "cannot mount files at /data/a" in next(iter(client.logs(absolute.id))).text
    assert (lost.state, lost.reason) == ("failed", "UploadMissing")
    assert cloned.state == "succeeded", cloned.message
    no_pod_is_left(cluster)
