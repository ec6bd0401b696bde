"""Multi-node jobs."""

from dataclasses import replace

from tests.support.jobs import no_pod_is_left
from tests.support.waiting import eventually
from workers.outcomes.attempt_outcome import final_outcome, outcome_of
from workers.outcomes.outcome import Outcome
from workers.outcomes.pod_status import LOST, PodView


def gang(run, nodes=2, gpus=2, **fields):
    return {"num_nodes": nodes, "resources": {"accelerators": f"L4:{gpus}"}, "run": run, **fields}


def test_a_gang_starts_whole_and_ends_whole(installation, cluster, tmp_path):
    cluster.add_node("a", gpus=2)
    cluster.add_node("b", gpus=2)
    installation.start_worker(cluster)
    client, place = installation.client, {"envs": {"PLACE": str(tmp_path)}}

    blocker = client.submit({"resources": {"accelerators": "L4:1"}, "run": "sleep 600"})
    installation.until(blocker, state="running")
    # Rank 1 leaves a process behind and is done. Rank 0 needs that process after that.
    script = """
        cd "$PLACE"
        if [ "$RANK" = 1 ]; then
          (until [ -e ask ]; do sleep 0.1; done; touch answer) &
          touch finished
        else
          until [ -e go ]; do sleep 0.1; done
          touch ask
          until [ -e answer ]; do sleep 0.1; done
          lines=$(echo "$SKYPILOT_NODE_IPS" | wc -l)
          echo "[$NUM_NODES, $lines, \\"$NODE_HOST_IPS\\", \\"$MASTER_ADDR\\"]" > "$BROKER_RESULT"
        fi
    """
    job = client.submit(gang(script, **place))
    too_large = client.submit(gang("true", nodes=3))
    assert client.wait(too_large.id, 30).reason == "NeverFits"
    installation.until(job, state="queued", reason="GpusBusy")
    assert cluster.pods(f"broker/job={job.id}") == []

    client.cancel(blocker.id)
    running = installation.until(job, state="running")
    assert sorted(running.attempts[0].nodes) == ["a", "b"]

    def rank_1_is_done():
        [pod] = cluster.pods(f"broker/job={job.id},broker/rank=1")
        return any("terminated" in each["state"] for each in pod["status"]["containerStatuses"])

    eventually(rank_1_is_done)
    (tmp_path / "go").touch()
    done = client.wait(job.id, 60)
    assert (done.state, done.result) == ("succeeded", [2, 2, "127.0.0.1,127.0.0.1", "127.0.0.1"])

    failing = client.submit(gang('[ "$RANK" = 2 ] && exit 7; sleep 600', nodes=4, gpus=1))
    failed = client.wait(failing.id, 60)
    assert (failed.state, failed.exit_code) == ("failed", 7)
    assert failed.message == "rank 2: exited with code 7"

    shell_less = client.submit(gang(None, command=["printenv", "SKYPILOT_NODE_IPS"]))
    assert client.wait(shell_less.id, 60).state == "succeeded"
    no_pod_is_left(cluster)


def ranks(*outcomes):
    return [
        PodView(
            f"p{n}", "", "j", 1, "node", False, True, "ended", outcome=each, rank=n, serial=9 - n
        )
        for n, each in enumerate(outcomes)
    ]


def test_the_first_cause_is_the_rank_that_was_lost_and_not_those_that_missed_it():
    missed = Outcome("failed", "Error", "exited with code 1", 1)
    evicted = Outcome("interrupted", "Evicted", "the pod was evicted")
    first = outcome_of(ranks(missed, None, None))
    assert first.message == "rank 0: exited with code 1"

    # Rank 1 was already on its way out. Rank 2 is one that the worker stopped.
    final = final_outcome(first, ranks(missed, evicted, LOST), {"p2"})
    assert final == replace(evicted, message="rank 1: the pod was evicted")
    assert final_outcome(first, ranks(missed, LOST, LOST), {"p1", "p2"}) == first
    assert outcome_of(ranks(missed, missed)).message.startswith("rank 1")
