"""Ends that come while something else is on its way."""

from dataclasses import replace

from workers.config.context import ContextSettings
from workers.outcomes.attempt_outcome import final_outcome
from workers.outcomes.outcome import Outcome, outcome_of_refusal
from workers.outcomes.pod_status import view_of
from workers.outcomes.timeouts import PodTimeouts
from workers.scheduler.backoff import LineBackoff

SCRIPT, COMMAND = ["/bin/sh", "-c", "...", "broker", "", "train"], ["python", "train.py"]
RUNNING, DONE = {"running": {}}, {"terminated": {"exitCode": 0, "message": "1"}}
PREEMPTED = [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]


def view(command, state, conditions=()):
    labels = {"broker/install": "ours", "broker/job": "j", "broker/attempt": "1"}
    pod = {
        "metadata": {"name": "p", "uid": "u", "labels": labels},
        "spec": {"nodeName": "n", "containers": [{"name": "main", "command": command}]},
        "status": {
            "conditions": conditions,
            "containerStatuses": [{"name": "main", "state": state}],
        },
    }
    return view_of(pod, "ours")


def test_a_preempted_command_that_exits_with_0_has_not_succeeded():
    def end(command):
        return view(command, DONE, PREEMPTED).after(view(command, RUNNING, PREEMPTED)).outcome

    assert (end(COMMAND).kind, end(COMMAND).reason) == ("interrupted", "Preempted")
    assert end(SCRIPT).kind == "succeeded"


def test_a_script_that_finished_before_the_cancel_reached_it_has_succeeded():
    cancelled = Outcome("cancelled")
    assert final_outcome(cancelled, [view(SCRIPT, DONE)], {"p"}).result == "1"
    assert final_outcome(cancelled, [view(COMMAND, DONE)], {"p"}) == cancelled


def test_a_rank_is_not_hurried_while_its_peers_have_no_nodes():
    patience, rank = PodTimeouts(ContextSettings(), pinned=False), view(SCRIPT, {})
    assert patience.deadline(rank, 0, peers_pending=True) is None
    assert patience.deadline(rank, 5000)[0] == 5000 + 1800


def test_an_unpinned_pod_may_be_on_a_node_that_the_watch_has_yet_to_show():
    pod = view(SCRIPT, RUNNING)
    assert PodTimeouts(ContextSettings(), pinned=False).lost_at(pod, "gone", 0) == 60
    assert PodTimeouts(ContextSettings(), pinned=True).lost_at(pod, "gone", 0) == 0


def test_a_webhook_that_is_down_leaves_the_job_to_other_contexts():
    assert outcome_of_refusal(500, 'failed calling webhook "a": refused').kind == "withdrawn"
    assert outcome_of_refusal(500, "etcd timed out") is None


def test_claims_that_a_dry_run_clears_in_vain_come_ever_more_seldom():
    backoff, refusal, now, pauses = LineBackoff(), Outcome("withdrawn", "QuotaExceeded"), 0, []
    for _ in range(10):
        backoff.on_attempt_ended("gang", refusal, now)
        pauses.append(backoff.next_change(now) - now)
        now += pauses[-1]
        backoff.on_dry_run("gang", None, now)
        backoff.on_claim("gang")
    assert pauses == [2, 4, 8, 16, 32, 64, 128, 256, 300, 300]


def test_a_pod_deleted_by_force_may_yet_run_and_say_how_it_ended():
    forced = replace(view(SCRIPT, RUNNING), deleting=True)
    assert PodTimeouts(ContextSettings(), pinned=True).lost_at(forced, "ready", 0) == 8
    assert view(SCRIPT, DONE).after(forced).outcome.kind == "succeeded"
