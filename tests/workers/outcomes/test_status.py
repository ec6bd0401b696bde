"""Outcomes, from statuses that a real kubelet wrote and from those that users have reported."""

import json
from pathlib import Path

import pytest

from broker import JobSpec
from workers.config.context import ContextSettings
from workers.outcomes.next_state import next_state
from workers.outcomes.outcome import Outcome
from workers.outcomes.pod_status import view_of
from workers.outcomes.timeouts import PodTimeouts

STATUSES = Path(__file__).with_name("statuses")
LABELS = {"broker/install": "ours", "broker/job": "j", "broker/attempt": "1"}
DELETING = {"deletionTimestamp": "2099-01-01T00:00:00Z", "deletionGracePeriodSeconds": 30}
RECORDED = {
    "succeeded": ("ended", True, ("succeeded", None, 0)),
    "main-done-sidecar-running": ("ended", True, ("succeeded", None, 0)),
    "exit-3": ("ended", True, ("failed", "Error", 3)),
    "oom-killed": ("ended", True, ("failed", "OOMKilled", 137)),
    "deadline-exceeded": ("ended", True, ("failed", "DeadlineExceeded", 137)),
    "init-failed": ("ended", False, ("failed", "InitFailed", None)),
    "gpu-unschedulable": ("unschedulable", False, None),
    "image-missing": ("stuck", False, None),
    "missing-secret": ("stuck", False, None),
    "missing-secret-volume": ("preparing", False, None),
}


def recorded(name):
    return json.loads((STATUSES / f"{name}.json").read_text())


def view(status, **metadata):
    metadata = {"name": "p", "uid": "u", "labels": LABELS, **metadata}
    spec = {} if status.get("qosClass") and "hostIP" not in status else {"nodeName": "n"}
    return view_of({"metadata": metadata, "spec": spec, "status": status}, "ours")


def ended(code, **more):
    state = {"terminated": {"exitCode": code, "reason": "Error" if code else "Completed", **more}}
    phase = "Failed" if code else "Succeeded"
    return {"phase": phase, "containerStatuses": [{"name": "main", "state": state}]}


def gist(outcome):
    return outcome and (outcome.kind, outcome.reason, outcome.exit_code)


@pytest.mark.parametrize("name", sorted(path.stem for path in STATUSES.iterdir()))
def test_recorded_statuses(name):
    pod = view(recorded(name))
    assert (pod.stage, pod.started, gist(pod.outcome)) == RECORDED[name]


@pytest.mark.parametrize("name", ["succeeded", "exit-3", "oom-killed", "init-failed"])
def test_deleting_a_pod_that_has_ended_does_not_change_its_outcome(name):
    assert gist(view(recorded(name), **DELETING).outcome) == RECORDED[name][2]


def disrupted(reason):
    condition = {"type": "DisruptionTarget", "status": "True", "reason": reason}
    return ended(143) | {"conditions": [condition]}


@pytest.mark.parametrize(
    ("status", "wanted"),
    [
        ({"phase": "Failed", "reason": "Evicted"}, ("interrupted", "Evicted", None)),
        (
            {"phase": "Failed", "reason": "Evicted", "message": 'Usage of EmptyDir volume "a"'},
            ("failed", "Evicted", None),
        ),
        ({"phase": "Failed", "reason": "OutOfcpu"}, ("interrupted", "OutOfcpu", None)),
        (disrupted("PreemptionByScheduler"), ("interrupted", "Preempted", 143)),
        (disrupted("DeletionByPodGC"), ("interrupted", "NodeLost", 143)),
        (ended(137, reason="ContainerStatusUnknown"), ("interrupted", "PodLost", None)),
        (ended(128, reason="StartError"), ("failed", "StartError", 128)),
        (ended(137), ("failed", "Error", 137)),
    ],
)
def test_whose_fault_it_was(status, wanted):
    assert gist(view(status).outcome) == wanted


def test_a_pod_that_vanishes_while_running_is_lost():
    assert gist(view({"phase": "Running"}).vanished().outcome) == ("interrupted", "PodLost", None)


def test_a_failure_after_a_deletion_is_not_the_jobs():
    stopping = view({"phase": "Running"}, **DELETING)
    assert stopping.outcome is None
    last = view(ended(1), **DELETING).after(stopping)
    assert gist(last.outcome) == ("interrupted", "PodLost", 1)


@pytest.mark.parametrize(
    "labels", [{}, LABELS | {"broker/install": "theirs"}, LABELS | {"broker/attempt": "x"}]
)
def test_other_pods_are_not_ours(labels):
    assert view({}, labels=labels) is None


@pytest.mark.parametrize("text", ['\ufeff{"a":\r\n 1.10}\n', "false", '"🚀"', "[" * 64 + "]" * 64])
def test_a_result_is_kept_on_one_line(text):
    result = view(ended(0, message=text)).outcome.result
    assert "\n" not in result
    assert json.loads(result) == json.loads(text.lstrip("\ufeff"))


@pytest.mark.parametrize("text", ["hello", '{"a": 1', "NaN", '"\\ud800"', "[" * 65 + "]" * 65])
def test_a_bad_result_is_dropped_with_a_message(text):
    outcome = view(ended(0, message=text)).outcome
    assert (outcome.kind, outcome.result) == ("succeeded", None)
    assert "$BROKER_RESULT" in outcome.message


@pytest.mark.parametrize(
    ("name", "pinned", "wanted"),
    [
        ("gpu-unschedulable", True, (5, "withdrawn", "Unschedulable")),
        ("gpu-unschedulable", False, (900, "withdrawn", "ProvisionTimeout")),
        ("missing-secret", True, (120, "failed", "CreateContainerConfigError")),
        ("missing-secret-volume", True, (1800, "interrupted", "StartTimeout")),
    ],
)
def test_no_stage_before_the_start_lasts_for_ever(name, pinned, wanted):
    seconds, outcome = PodTimeouts(ContextSettings(), pinned=pinned).deadline(
        view(recorded(name)), 0
    )
    assert (seconds, outcome.kind, outcome.reason) == wanted


def test_only_interruptions_use_up_retries():
    def state(kind, earlier):
        return next_state(Outcome(kind), JobSpec(), {"interruptions": earlier}).state

    assert [state("interrupted", n) for n in range(4)] == ["queued", "queued", "queued", "failed"]
    assert state("withdrawn", 99) == "queued"
    assert state("failed", 0) == "failed"
