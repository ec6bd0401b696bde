"""Against a worker and two clusters, with the nodes that the sandbox has."""

import json
import re
import signal

import pytest

from tests.support.checkout import ROOT
from tests.support.terminal import Terminal
from tests.support.waiting import eventually


@pytest.fixture
def cli(installation, cluster, second_cluster, tmp_path):
    for name in ("east-1", "east-2"):
        cluster.add_node(name, gpus=2)
    second_cluster.add_node("west-1", "NVIDIA-H100-80GB-HBM3", cpus=64, memory="512Gi")
    second_cluster.add_node("west-cpu", gpu=None)
    installation.start_worker(cluster, second_cluster)
    return Terminal(tmp_path, installation.environment(cluster, second_cluster))


def test_wait_prints_the_jobs_as_they_ended_in_the_order_given(cli):
    jobs = [{"run": "exit 3"}, {"run": "true"}, {"resources": {"accelerators": "B200:8"}}]
    failed, fine, rejected = cli.submit(*jobs, flags=["--wait"], code=1)
    assert (failed["state"], failed["exit_code"]) == ("failed", 3)
    assert (fine["state"], rejected["state"]) == ("succeeded", "rejected")
    assert "1/1 ended: 1 succeeded" in cli.run("wait", fine["id"]).stderr
    shown = cli.run("status", failed["id"]).stdout
    assert all(part in shown for part in ("Exit code: 3", "Attempts:", "Timeline:", "job.failed"))


def test_a_waiting_job_says_why_and_can_be_cancelled(cli):
    job = {"resources": {"accelerators": "H100:4"}, "run": "sleep 600"}
    ids = [each["id"] for each in cli.submit(job, job)]
    eventually(lambda: cli.json("jobs", "--state", "running"))
    [waiting] = cli.json("jobs", "--state", "queued")
    shown = cli.run("status", waiting["id"]).stdout
    assert "H100" in shown.partition("Why it waits:")[2].partition("Spec:")[0]
    cli.run("cancel", *ids)
    assert [each["state"] for each in cli.json("wait", *ids, code=1)] == ["cancelled"] * 2


def test_events_are_filtered_resumed_and_followed(cli):
    [job] = cli.submit({"run": "true"}, flags=["--wait"])
    events = cli.json("events", "--job", job["id"])
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert cli.json("events", "--job", job["id"], "--after", events[0]["id"]) == events[1:]
    assert "job.succeeded" in cli.run("events").stdout
    with cli.start("events", "--follow", "--json", "--after", events[-1]["id"]) as process:
        [later] = cli.submit({"run": "true"})
        assert any(json.loads(line).get("job_id") == later["id"] for line in process.stdout)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130


def test_contexts_and_gpus(cli):
    assert [(c["name"], c["ready"]) for c in cli.json("contexts")] == [
        ("east", True),
        ("west", True),
    ]
    assert [(g["context"], g["total"]) for g in cli.json("gpus")] == [("east", 4), ("west", 4)]
    assert "yes" in cli.run("contexts").stdout
    assert " of 4" in cli.run("gpus").stdout
    assert "west-cpu" in cli.run("gpus", "--nodes").stdout


def test_a_secret_reaches_the_owners_job(cli):
    args = ("secret", "create", "db", "--kind", "env", "--inline", "A=x=1", "--inline", "B=y z")
    assert [each["status"] for each in cli.json(*args, BROKER_USER="bo")] == ["stored"] * 2
    [job] = cli.submit({"run": '[ "$A $B" = "x=1 y z" ]'}, flags=["--wait"], BROKER_USER="bo")
    assert job["state"] == "succeeded"


def test_the_manuals_examples_run(cli):
    manual = (ROOT / "docs/reference/cli.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", manual, re.DOTALL))
    done = cli.shell(script, BROKER_USER="reader")
    assert "1 succeeded" in done.stderr
    assert "stored" in done.stdout
