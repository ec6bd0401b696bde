"""Cancelling, in every state."""

import shlex
import sys

from tests.support.jobs import job, no_pod_is_left, pod_of, types_of
from tests.support.waiting import eventually

# Saving takes it a while, so the file shows that it was given its time.
SAVER = """
import pathlib, signal, sys, time
file = pathlib.Path(sys.argv[1])
signal.signal(signal.SIGTERM, lambda *_: (time.sleep(1), file.write_text("saved"), sys.exit(0)))
file.write_text("ready")
time.sleep(120)
"""


def test_cancel_before_a_job_runs_and_after_it_ends(installation, cluster):
    cluster.add_node("idle", gpus=1, agent=False)
    cluster.add_node("plain", gpu=None)
    client = installation.client
    unseen = client.submit(job())
    client.cancel(unseen.id)
    installation.start_worker(cluster)
    assert client.wait(unseen.id, 30).state == "cancelled"

    starting, queued, done = client.submit_many([job(gpus="L4:1"), job(gpus="L4:1"), job("true")])
    pod = pod_of(cluster, starting)
    installation.until(queued, reason="GpusBusy")
    assert client.cancel(queued.id).state == "cancelled"
    for each in (unseen, queued):
        assert "job.starting" not in types_of(client, each)

    path = f"/api/v1/namespaces/default/pods/{pod['metadata']['name']}"
    client.cancel(starting.id)
    eventually(lambda: "deletionTimestamp" in cluster.get(path)["metadata"])
    assert client.status(starting.id).state == "starting"  # until the kubelet's last word
    cluster.delete(path, gracePeriodSeconds=0)
    assert client.wait(starting.id, 30).state == "cancelled"
    assert "job.running" not in types_of(client, starting)

    client.wait(done.id, 30)
    assert client.cancel(done.id).state == "succeeded"
    no_pod_is_left(cluster)


def test_a_running_job_gets_sigterm_and_its_time(installation, cluster, tmp_path):
    cluster.add_node("plain", gpu=None)
    worker = installation.start_worker(cluster, settings={"fence": 0})
    client = installation.client
    files = [tmp_path / name for name in ("alone", "first", "setup", "waited", "command", "late")]
    commands = [[sys.executable, "-c", SAVER, str(file)] for file in files]
    lines, went_on = [shlex.join(each) for each in commands], f"touch {tmp_path}/went-on"
    *sent, late = client.submit_many(
        [
            job(lines[0]),
            job(f"{lines[1]}\n{went_on}"),
            job(went_on, setup=lines[2]),
            job(f"{lines[3]} & wait"),
            job(None, command=commands[4]),
            job(lines[5]),
        ]
    )
    eventually(lambda: all(file.exists() for file in files))
    client.cancel_many([each.id for each in sent])
    assert {each.state for each in client.wait_many([each.id for each in sent], 20)} == {
        "cancelled"
    }
    assert [file.read_text() for file in files] == ["saved"] * 5 + ["ready"]
    assert not (tmp_path / "went-on").exists()

    worker.stop()
    assert client.cancel(late.id).state == "running"
    installation.start_worker(cluster, settings={"fence": 0})
    assert client.wait(late.id, 30).state == "cancelled"
    assert files[5].read_text() == "saved"
    no_pod_is_left(cluster)
