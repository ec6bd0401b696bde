"""Reading and following logs, through a real worker."""

import json
import os
import re
import subprocess

import pytest

from broker import InvalidInput, NotFound
from tests.support.checkout import ROOT
from tests.support.jobs import Gate, job, no_pod_is_left
from tests.support.logs import Following, numbers, once_it_says, texts
from tests.support.shell import path_with_broker
from tests.support.waiting import eventually


def test_ranks_and_tails_are_the_same_live_and_saved(installation, client, cluster):
    script = "trap 'printf bye; exit' TERM; seq -f \"$SKYPILOT_NODE_RANK:%g\" 3; sleep 600 & wait"
    sent = client.submit(job(script, num_nodes=2))
    for rank in (0, 1):
        once_it_says(client, sent, f"{rank}:3")
    assert texts(client, sent) == ["0:1", "0:2", "0:3", "1:1", "1:2", "1:3"]
    assert texts(client, sent, rank=1, tail=2) == ["1:2", "1:3"]
    assert texts(client, sent, tail=0) == []
    assert (
        installation.run("logs", sent.id[:8], "--tail=1").stdout == "[rank 0] 0:3\n[rank 1] 1:3\n"
    )
    with pytest.raises(NotFound, match="no rank 2"):
        texts(client, sent, rank=2)
    with pytest.raises(InvalidInput, match="tail"):
        texts(client, sent, tail=-1)

    following = Following(client, sent, rank=0, tail=1)
    following.until("0:3")
    client.cancel(sent.id)
    assert following.to_the_end() == ["0:3", "bye"]
    no_pod_is_left(cluster)
    assert texts(client, sent, tail=2) == ["0:3", "bye", "1:3", "bye"]
    assert texts(client, sent, tail=0) == []
    assert installation.run("logs", sent.id, "--rank=1").stdout == "1:1\n1:2\n1:3\nbye\n"


def test_following_waits_for_a_job_and_goes_through_its_retries(installation, client, tmp_path):
    gate = Gate(tmp_path / "go")
    script = 'seq $BROKER_ATTEMPT 30; printf "\\033[31mend\\033[0m \\033[2J"; exit 1'
    _, sent, never = client.submit_many(
        [
            job(gate.script, name="first"),
            job(script, after=["first"], retries=1),
            job(after=["first"]),
        ]
    )
    installation.until(sent, state="queued")
    assert texts(client, sent) == [
        "--- There is no log: the job has not started, and its state is queued."
    ]
    following, in_vain = Following(client, sent), Following(client, never)
    client.cancel(never.id)
    assert "its state is cancelled" in in_vain.to_the_end()[0]
    gate.open()
    end = "\x1b[31mend\x1b[0m \x1b[2J"
    assert following.to_the_end() == [*numbers(1, 30), end, *numbers(2, 30), end]
    assert [line.attempt for line in following.lines] == [1] * 31 + [2] * 30

    assert texts(client, sent)[0] == "2"
    assert texts(client, sent, attempt=1, follow=True) == [*numbers(1, 30), end]
    with pytest.raises(NotFound, match="no attempt 3"):
        texts(client, sent, attempt=3)
    assert client.status(sent.id).last_lines == [*numbers(12, 30), end]
    assert "Last lines of its log:\n  12\n" in (
        status := installation.run("status", sent.id).stdout
    )
    assert re.search(r"^  end ?$", status, re.MULTILINE) and "\x1b" not in status
    last = ("logs", sent.id, "--tail=1")
    assert installation.run(*last).stdout == "end \n"
    assert installation.run(*last, "--raw").stdout == f"{end}\n"
    row = json.loads(installation.run(*last, "--attempt=1", "--json").stdout)
    assert (row["text"], row["attempt"], row["rank"]) == (end, 1, 0)


def test_no_line_is_lost_or_doubled_when_workers_change(installation, worker, cluster, tmp_path):
    client, first, second, third = installation.client, *(Gate(tmp_path / n) for n in "abc")
    script = f"""seq 1500; printf 15; {first.script}
        echo 01; seq 1502 4000; {second.script}
        seq 4001 4500; {third.script}"""
    sent, silent = client.submit_many([job(script), job(f"{first.script}; seq 50; {third.script}")])
    once_it_says(client, sent, "1500")
    installation.until(silent, state="running")
    opened = len(worker.logged("tunnel opened"))
    whole, some, news = (Following(client, sent, tail=tail) for tail in (None, 2, 0))
    of_silent = Following(client, silent, tail=3)
    eventually(lambda: len(worker.logged("tunnel opened")) == opened + 4)
    for each in (whole, some):
        each.until("1500")
    assert texts(client, sent, tail=2) == ["1500"]

    assert worker.stop() == 0
    first.open()
    eventually(lambda: second.runs and any("No worker" in line.text for line in whole.lines))
    worker = installation.start_worker(cluster)
    for each in (whole, some, news):
        each.until("4000")
    of_silent.until("50")

    # It ends with no worker up.
    assert worker.stop() == 0
    second.open()
    third.open()
    eventually(lambda: {pod["status"]["phase"] for pod in cluster.pods()} == {"Succeeded"})
    installation.start_worker(cluster)
    assert whole.to_the_end() == numbers(1, 4500)
    assert some.to_the_end() == numbers(1500, 4500)
    assert news.to_the_end() == numbers(1501, 4500)
    assert of_silent.to_the_end() == numbers(1, 50)
    assert texts(client, sent) == numbers(1, 4500)
    assert texts(client, sent, tail=1000) == numbers(3501, 4500)


def test_submit_wait_shows_the_log_of_one_job_only(installation, worker, tmp_path):
    (one := tmp_path / "one.yaml").write_text("run: echo $((6 * 7))said; exit 3")
    (two := tmp_path / "two.yaml").write_text("run: echo $((6 * 7))said\n---\nrun: 'true'")
    done = installation.run("submit", "--wait", one)
    assert (done.returncode, done.stdout.split("\n")[0]) == (1, "42said")
    done = installation.run("submit", "--wait", "--json", one)
    assert (json.loads(done.stdout)["exit_code"], "42said\n" in done.stderr) == (3, True)
    done = installation.run("submit", "--wait", two)
    assert (done.returncode, "42said" in done.stdout + done.stderr) == (0, False)


def test_a_node_that_cannot_be_asked_keeps_no_other_rank_s_log_back(installation, client, cluster):
    cluster.add_node("b")
    sent = client.submit(job("echo up; exec sleep 600", "L4:4", num_nodes=2))
    eventually(lambda: texts(client, sent) == ["up", "up"])
    [node] = [p["spec"]["nodeName"] for p in cluster.pods() if p["metadata"]["name"][-1] == "0"]
    cluster.patch(f"/api/v1/nodes/{node}/status", {"status": {"addresses": []}})
    done = installation.run("logs", sent.id)
    assert (done.returncode != 0, done.stdout) == (True, "[rank 1] up\n")
    assert "the log of rank 0 cannot be read" in done.stderr
    client.cancel(sent.id)
    no_pod_is_left(cluster)
    missing, kept = texts(client, sent)
    assert (missing.startswith("--- The end of the log was not saved"), kept) == (True, "up")


def test_the_manual_s_examples_run(installation, worker):
    manual = (ROOT / "docs/jobs/logs.md").read_text()
    examples = dict(re.findall(r"```(sh|python)\n(.*?)```", manual, re.DOTALL))
    env = installation.environment(PATH=path_with_broker(os.defpath))
    said = [
        subprocess.check_output([program, "-c", examples[program]], env=env, text=True, timeout=60)
        for program in ("sh", "python")
    ]
    assert said == ["1\n2\n3\n4\n5\n4\n5\n", "0 hello\n"]
