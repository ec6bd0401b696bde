"""Outputs, from a job's process to a user's folder, on the sandbox's nodes."""

import json
import random

import pytest

from broker import Refused
from tests.support.jobs import FOR_EVER, Gate, job, no_pod_is_left
from tests.support.logs import once_it_says
from tests.support.waiting import eventually

WRITE = "echo $RANK > model.pt; mkdir -p 'my plots/deep' ~/x; echo p > 'my plots/deep/$a.svg'; "


def files_in(folder):
    found = (each for each in folder.rglob("*") if each.is_file())
    return {str(each.relative_to(folder)): each.read_text().strip() for each in found}


def test_however_a_job_ends_its_outputs_are_kept_and_change_nothing(
    installation, cluster, tmp_path
):
    cluster.add_node("node")
    installation.start_worker(cluster, settings={"artifacts": {"max_job_bytes": 500_000}})
    client, outputs = installation.client, ["model.pt", "my plots/"]
    large = "head -c 600000 /dev/zero > large"
    jobs = {
        "succeeded": job(WRITE + large, outputs=["large", *outputs, "absent"]),
        "failed": job(WRITE + "exit 3", outputs=outputs),
        "retried": job("echo 1 > a$BROKER_ATTEMPT; exit 1", outputs=["a1", "a2"], retries=1),
        "cancelled": job(
            f"trap 'echo 0 > model.pt; exit' TERM; echo up; {FOR_EVER}", outputs=outputs
        ),
        "overdue": job(WRITE + FOR_EVER, outputs=outputs, timeout=2),
        "gang": job(WRITE + '[ $RANK = 0 ] || rm -r "my plots"', outputs=outputs, num_nodes=2),
        "command": job(None, command=["touch", "model.pt"], outputs=["model.pt"]),
    }
    sent = client.submit_many(each | {"name": name, "group": "g"} for name, each in jobs.items())
    once_it_says(client, sent[3], "up")
    with pytest.raises(Refused, match="has not ended"):
        client.download("cancelled", tmp_path)
    client.cancel("cancelled")
    ended = {each.name: each for each in client.wait_many(jobs, 60)}

    def fetched(name, rank=0):
        client.download(name, folder := tmp_path / f"{name}{rank}", rank=rank)
        return ended[name].state, ended[name].exit_code, files_in(folder)

    both = {"model.pt": "0", "my plots/deep/$a.svg": "p"}
    assert fetched("succeeded") == ("succeeded", 0, both)
    assert ended["succeeded"].message == (
        "the output large is too large: artifacts.max_job_bytes is 500,000; "
        "the output absent does not exist"
    )
    assert fetched("failed") == ("failed", 3, both)
    assert fetched("retried") == ("failed", 1, {"a2": "1"})
    assert fetched("cancelled")[::2] == ("cancelled", {"model.pt": "0"})
    assert fetched("overdue")[::2] == ("failed", both)
    assert (fetched("gang"), ended["gang"].message) == (("succeeded", 0, both), None)
    assert fetched("gang", 1)[2] == {"model.pt": "1"}
    assert fetched("command") == ("succeeded", 0, {"model.pt": ""})
    assert [each.name for each in client.status("failed").outputs] == outputs
    no_pod_is_left(cluster)

    with pytest.raises(Refused, match="does not belong to bob"):
        installation.client_of("bob").download(ended["failed"].id, tmp_path / "stolen")
    run = installation.run
    assert run("cp", "failed:./my plots/deep", tmp_path / "part").returncode == 0
    assert files_in(tmp_path / "part") == {"$a.svg": "p"}
    assert "It has model.pt, my plots/." in run("cp", "failed:other", tmp_path).stderr
    assert "too large" in run("cp", "succeeded:large", tmp_path).stderr
    assert "7 of 7 jobs" in run("cp", "--group", "g", ".", tmp_path / "runs").stderr
    run("cp", "--group", "g", "model.pt", tmp_path / "one")
    assert list(files_in(tmp_path / "one" / f"failed-{ended['failed'].id[:12]}")) == ["model.pt"]
    assert files_in(tmp_path / "runs" / f"failed-{ended['failed'].id[:12]}") == both


def test_a_job_that_ends_with_no_worker_keeps_its_outputs_for_the_next(
    installation, cluster, tmp_path
):
    cluster.add_node("node")
    settings, gate = {"lease": 1, "fence": 0}, Gate(tmp_path / "gate")
    (tmp_path / "weights").write_bytes(weights := random.Random(1).randbytes(3_000_000))
    first = installation.start_worker(cluster, settings=settings)
    sent = installation.client.submit(job(f"{gate.script}; cp {tmp_path}/weights .", outputs=["."]))
    installation.until(sent, state="running")
    first.kill()
    gate.open()
    eventually(lambda: "terminated" in str(cluster.pods()[0]["status"]["containerStatuses"]))
    installation.start_worker(cluster, settings=settings)
    assert installation.client.wait(sent.id, 60).message is None
    installation.client.download(sent.id, tmp_path / "back")
    assert (tmp_path / "back/weights").read_bytes() == weights
    assert gate.runs == ["1"]


def test_a_step_is_told_of_its_upstream_jobs_and_gets_only_its_owners_outputs(
    installation, cluster
):
    cluster.add_node("node", cpus=32)
    installation.start_worker(cluster)
    client = installation.client
    others = installation.client_of("bob").submit(job("touch private", outputs=["private"]))
    long = """printf '"%03000d"' $N > "$BROKER_RESULT"; [ $N != 3 ]"""
    client.submit_many(
        [
            job(long, name="many", matrix={"N": list(range(24))}),
            job('cat "$BROKER_UPSTREAM"', name="summary", after=["many"], when="always"),
            job("mkdir -p a/b; echo w > a/b/c; echo v > a/d", name="one", outputs=["a/b", "a/d"]),
            job(
                "echo $BROKER_JOB_NAME $BROKER_UPSTREAM_IDS\n"
                'cd "$BROKER_UPSTREAM_OUTPUTS"; grep -r ""',
                name="next",
                after=["one", others.id],
                upstream_outputs=True,
            ),
        ]
    )
    one, *_ = client.wait_many(["one", "next", "summary"], 60)
    listed = json.loads("".join(line.text for line in client.logs("summary")))
    assert [(each["params"]["N"], each["state"], int(each["result"])) for each in listed] == [
        (str(n), "failed" if n == 3 else "succeeded", n) for n in range(24)
    ]
    said = {line.text for line in client.logs("next")}
    assert said == {f"next {one.id} {others.id}", f"{one.id}/a/b/c:w", f"{one.id}/a/d:v"}
