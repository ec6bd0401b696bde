"""How rclone's containers decide an attempt's outcome, in orders that a real node rarely shows."""

from dataclasses import replace

import pytest

from workers.config.context import ContextSettings
from workers.outcomes.attempt_outcome import final_outcome, outcome_of
from workers.outcomes.outcome import Outcome
from workers.outcomes.pod_status import LOST, view_of
from workers.outcomes.timeouts import PodTimeouts

RUNNING, WAITING = {"running": {}}, {"waiting": {"reason": "PodInitializing"}}


def ended(code, **more):
    return {"terminated": {"exitCode": code, **more}}


def view(main, rclone, name="broker-mount-0", before=None, others=(), **status):
    labels = {"broker/install": "ours", "broker/job": "j", "broker/attempt": "1"}
    status["containerStatuses"] = [{"name": "main", "state": main}, *others]
    status["initContainerStatuses"] = [{"name": name, "state": rclone, "lastState": before}]
    pod = {"metadata": {"name": "p", "labels": labels}, "spec": {"nodeName": "n"}, "status": status}
    return view_of(pod, "ours")


def test_a_job_has_not_ended_while_its_output_is_uploaded():
    uploading = view(ended(0), RUNNING, phase="Running")
    assert (uploading.stage, uploading.outcome) == ("running", None)
    assert view(ended(0), ended(0), phase="Succeeded").outcome.kind == "succeeded"


@pytest.mark.parametrize("rclone", [ended(137), RUNNING])
def test_an_upload_that_is_not_known_to_be_whole_is_no_success(rclone):
    outcome = view(ended(0), rclone, phase="Failed").outcome
    assert outcome.reason == "MountFailed"
    assert "grace_period" in outcome.message


@pytest.mark.parametrize("main", [ended(0), ended(137)])
def test_one_ranks_lost_output_fails_the_gang(main):
    done = [{"name": "await-done", "state": ended(0)}]
    ranks = [view(main, each, others=done) for each in (ended(0), ended(1, message="denied"))]
    assert final_outcome(Outcome("succeeded"), ranks, set()).reason == "MountFailed"


def test_a_finished_rank_whose_node_is_lost_before_the_upload_is_no_success():
    done = [{"name": "await-done", "state": ended(0)}]
    saved, silent = view(ended(0), ended(0), others=done), view(RUNNING, RUNNING, others=done)
    assert outcome_of([saved, silent]).kind == "succeeded"
    for lost in (silent, silent.vanished(), replace(silent, outcome=LOST)):
        assert final_outcome(Outcome("succeeded"), [saved, lost], set()).kind == "interrupted"
    no_mount = view(RUNNING, ended(0), "broker-copy-0", others=done)
    for lost in (no_mount, no_mount.vanished()):
        assert final_outcome(Outcome("succeeded"), [saved, lost], set()).kind == "succeeded"


@pytest.mark.parametrize("others", [[], [{"name": "await-done", "state": ended(0)}]])
def test_an_upload_that_a_lost_node_cut_short_is_not_the_jobs_failure(others):
    why = [{"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC"}]
    outcome = view(ended(0), RUNNING, others=others, phase="Failed", conditions=why).outcome
    assert (outcome.kind, outcome.reason) == ("interrupted", "NodeLost")


def test_a_broken_mount_gives_the_attempt_up_without_taking_the_job_for_stopped():
    pod = view(RUNNING, RUNNING, before=ended(137, reason="OOMKilled"), phase="Running")
    due, outcome = PodTimeouts(ContextSettings(), pinned=True).deadline(pod, 5)
    assert (pod.stopped, due, outcome.reason) == (False, 5, "MountFailed")
    assert "kubernetes.data.memory" in outcome.message


def test_an_eviction_is_not_blamed_on_rclone():
    pod = view(WAITING, ended(143), "broker-copy-0", phase="Failed", reason="Evicted")
    assert pod.outcome.kind == "interrupted"


def test_a_slow_copy_is_not_blamed_on_the_node():
    pod = view(WAITING, RUNNING, "broker-copy-0", phase="Pending")
    due, outcome = PodTimeouts(ContextSettings(start_timeout=9), pinned=True).deadline(pod, 0)
    assert (due, outcome.kind, outcome.reason) == (9, "failed", "CopyFailed")
