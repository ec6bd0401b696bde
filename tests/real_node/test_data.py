"""Volumes and buckets under a real kubelet, with SeaweedFS as the store and FUSE as it is.

Each test sends all its jobs at once, since a pod takes seconds to start.
"""

import subprocess
from pathlib import Path

from tests.support.real_data import (
    AS_USER,
    CLAIMS,
    KEYS,
    ODD,
    claim_on,
    disk_on,
    endings,
    send,
    start,
)
from tests.support.requirements import unavailable
from tests.support.s3 import PASSWORD
from tests.support.waiting import eventually

BLIND_WRITER = 'BEGIN { system("grep -l rclon[e] /proc/*/comm | wc -l >/b/seen; sleep 600") }'


def result_of(job):
    assert job.state == "succeeded", (job.reason, job.message)
    return job.result


def failure_of(job):
    assert job.state == "failed"
    assert PASSWORD not in job.message
    return f"{job.reason} {job.message}"


def telling(words):
    return f'printf \'"%s"\' "{words}" > "$BROKER_RESULT"'


def mounted(source, mode="MOUNT"):
    return {"file_mounts": {"/b": {"source": source, "mode": mode}}, "secrets": ["keys"]}


def test_claims_and_scratch_space(installation, real_node, tmp_path):
    disk_on(real_node, "spare", tmp_path / "spare")
    claim_on(real_node, "shared", tmp_path / "shared")
    (tmp_path / "shared" / "set").mkdir()
    (tmp_path / "shared" / "set" / "given").write_text("given")
    start(installation, real_node, scratch_class="spare", bucket_claims={"s3://mapped": "shared"})

    sent = send(
        installation.client,
        only={
            "volumes": {
                "/all": "shared",
                "/part": {"name": "shared", "sub_path": "runs/$BROKER_JOB_ID"},
                "/scratch": {"size": "100Mi", "labels": {"team": "vision"}},
            },
            "file_mounts": {"/bucket": {"source": "s3://mapped/set"}},
            "run": "cat /bucket/given > /part/out && echo x > /scratch/x && "
            "until [ -e /all/go ]; do sleep 0.1; done",
        },
    )
    installation.until(sent["only"], state="running")
    assert len(real_node.get(CLAIMS, labelSelector="team=vision")["items"]) == 1
    (tmp_path / "shared" / "go").touch()
    result_of(endings(installation.client, sent)["only"])
    assert (tmp_path / "shared/runs" / sent["only"].id / "out").read_text() == "given"
    assert (tmp_path / "spare/x").exists()
    eventually(lambda: not real_node.get(CLAIMS, labelSelector="team=vision")["items"])


def test_buckets_are_copied_and_mounted(installation, real_node, store):
    if not Path("/dev/fuse").exists():
        unavailable("needs /dev/fuse")
    start(installation, real_node)
    client = installation.client
    profiles = "[default]\naws_access_key_id = no\n[lab]\n"
    profiles += f"aws_access_key_id = ada\naws_secret_access_key={PASSWORD}\n"
    client.create_secret("files", {"credentials": profiles}, kind="s3")
    client.create_secret("keys", KEYS, kind="s3")
    client.create_secret("reader", KEYS | {"AWS_ACCESS_KEY_ID": "reader"}, kind="s3")
    client.create_secret("wrong", KEYS | {"AWS_ACCESS_KEY_ID": "nobody"}, kind="s3")
    copies = {"/d": "s3://data/set/", "/etc/one": "s3://data/set/a/b", "~/x/y": f"s3://data/{ODD}"}
    write = "cd /b; echo one > log; (echo two) >> log; : > empty; echo $RANK > t$RANK; "
    write += "mv t$RANK rank$RANK"
    sent = send(
        client,
        broken=mounted("s3://data") | {"run": "while ls /b; do sleep 1; done; sleep 600"},
        unsaved=mounted("s3://data") | {"secrets": ["reader"], "run": "echo > /b/x"},
        mount=mounted("s3://data/out$BROKER_ATTEMPT") | {"run": write, "config": AS_USER},
        gang=mounted("s3://data/set", "MOUNT_CACHED")
        | {"num_nodes": 2, "run": "cp /b/a/b /b/by$RANK"},
        # It has no handler, and the grace period of a job with a mount is five minutes.
        stopped=mounted("s3://data") | {"command": ["awk", BLIND_WRITER], "timeout": 3},
        no_bucket=mounted("s3://absent") | {"run": "true"},
        copy={
            "file_mounts": copies,
            "secrets": ["files"],
            "envs": {"AWS_PROFILE": "lab"},
            "config": AS_USER,
            "run": "echo er >> /d/a/b && ! command -v rclone && "
            + telling("$(cat /d/a/b) $(cat /etc/one) $(cat ~/x/y/c)"),
        },
        public={"file_mounts": {"rel": "s3://open"}, "run": telling("$(cat rel/free)")},
        no_path=mounted("s3://data/typo", "COPY") | {"run": "true"},
        denied=mounted("s3://data", "COPY") | {"secrets": ["wrong"], "run": "true"},
    )
    eventually(lambda: client.status(sent["broken"].id).state == "running", 120)
    [pod] = real_node.pods(f"broker/job={sent['broken'].id}")
    crash = ["kubectl", "exec", pod["metadata"]["name"], "-c", "broker-mount-0", "--", "sh", "-c"]
    subprocess.run([*crash, "kill -KILL $(pidof rclone)"], check=False, timeout=30)
    jobs = endings(client, sent)

    assert result_of(jobs["copy"]) == "deeper deep odd"
    assert store.read("data/set/a/b") == "deep"
    assert result_of(jobs["public"]) == "free"
    assert failure_of(jobs["no_path"]) == "CopyFailed s3://data/typo: there is nothing at this path"
    assert failure_of(jobs["denied"]).startswith("CopyFailed s3://data: ")
    assert "InvalidAccessKeyId" in jobs["denied"].message

    result_of(jobs["mount"])
    assert store.rclone("lsf", ":s3:data/out1").split() == ["empty", "log", "rank0"]
    assert store.read("data/out1/log") == "one\ntwo\n"
    result_of(jobs["gang"])
    assert store.read("data/set/by0") == store.read("data/set/by1") == "deep"
    assert failure_of(jobs["stopped"]).startswith("DeadlineExceeded")
    assert store.read("data/seen") == "0\n"
    assert failure_of(jobs["no_bucket"]).startswith("MountFailed s3://absent: there is no such")
    assert failure_of(jobs["broken"]).startswith("MountFailed s3://data: rclone's mount ended")
    assert failure_of(jobs["unsaved"]).startswith("MountFailed s3://data: not all that the job")
    assert "AccessDenied" in jobs["unsaved"].message

    eventually(lambda: not any(real_node.pods(f"broker/job={job.id}") for job in jobs.values()), 60)
    eventually(lambda: "fuse.rclone" not in Path("/proc/mounts").read_text())
