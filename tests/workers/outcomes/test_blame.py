"""A job is blamed only for what its program did, and succeeds only if nothing disturbed it."""

import pytest

from workers.config.context import ContextSettings
from workers.outcomes.attempt_outcome import final_outcome, outcome_of
from workers.outcomes.outcome import Outcome
from workers.outcomes.pod_status import view_of
from workers.outcomes.progress import PodEvent
from workers.outcomes.timeouts import PodTimeouts

SCRIPT, COMMAND = ["/bin/sh", "-c", "...", "broker", "", "train"], ["python", "train.py"]
RUNNING = {"running": {}}


def at(second):
    return f"2026-01-01T00:00:{second:02}Z"


def ended(code, reason="Error", second=10, **more):
    return {"terminated": {"exitCode": code, "reason": reason, "finishedAt": at(second), **more}}


def view(state, command=COMMAND, metadata=None, rank=0, **status):
    labels = {"broker/install": "ours", "broker/job": "j", "broker/attempt": "1"}
    labels["broker/rank"] = str(rank)
    pod = {
        "metadata": {"name": f"p{rank}", "uid": "u", "labels": labels, **(metadata or {})},
        "spec": {"nodeName": "n", "containers": [{"name": "main", "command": command}]},
        "status": {"containerStatuses": [{"name": "main", "state": state}], **status},
    }
    return view_of(pod, "ours")


def deleted(second, **more):
    return {"deletionTimestamp": at(second + 30), "deletionGracePeriodSeconds": 30, **more}


def condition(kind, reason, second=5):
    return [{"type": kind, "status": "True", "reason": reason, "lastTransitionTime": at(second)}]


def gist(outcome):
    return outcome and (outcome.kind, outcome.reason)


@pytest.mark.parametrize(
    ("status", "reason"),
    [
        ({"phase": "Failed", "reason": "Evicted"}, "Evicted"),
        ({"phase": "Failed", "reason": "Terminated"}, "Terminated"),
        ({"conditions": condition("DisruptionTarget", "TerminationByKubelet", 15)}, "Evicted"),
        ({"conditions": condition("DisruptionTarget", "PreemptionByScheduler")}, "Preempted"),
        ({"conditions": condition("TerminationTarget", "StoppedByKueue")}, "Preempted"),
        ({"metadata": deleted(5)}, "PodLost"),
        ({"metadata": deleted(14, generation=2), "observedGeneration": 2}, "PodLost"),
    ],
)
def test_the_last_status_alone_shows_that_a_program_was_told_to_stop(status, reason):
    assert gist(view(ended(0), **status).outcome) == ("interrupted", reason)
    assert gist(view(ended(1), SCRIPT, **status).outcome) == ("interrupted", reason)
    # The entry script exits with 0 only if it got no signal.
    assert view(ended(0), SCRIPT, **status).outcome.kind == "succeeded"


@pytest.mark.parametrize(
    "status",
    [
        {"metadata": deleted(20)},
        {"metadata": deleted(10, generation=2), "observedGeneration": 1},
        {"conditions": condition("DisruptionTarget", "EvictionByEvictionAPI", 20)},
    ],
)
def test_a_command_that_had_finished_before_has_succeeded(status):
    assert view(ended(0), **status).outcome.kind == "succeeded"


def test_the_order_of_events_counts_where_the_times_are_too_close():
    last = view(ended(0), metadata=deleted(11))
    assert last.after(view(RUNNING, metadata=deleted(11))).outcome.kind == "interrupted"
    assert last.after(view(ended(0), phase="Running")).outcome.kind == "succeeded"


@pytest.mark.parametrize("code", [0, 143])
def test_an_end_waits_for_the_cause_that_the_kubelet_may_add(code):
    early = view(ended(code), phase="Running")
    assert early.outcome is None
    last = view(ended(code), phase="Failed", reason="Evicted").after(early)
    assert gist(last.outcome) == ("interrupted", "Evicted")


def test_a_command_that_saves_at_its_deadline_has_failed():
    outcome = view(ended(0), phase="Failed", reason="DeadlineExceeded").outcome
    assert gist(outcome) == ("failed", "DeadlineExceeded")


@pytest.mark.parametrize("container", ["main", "git-clone", "broker-copy-0", "broker-mount-0"])
def test_a_reboot_is_not_the_jobs_fault(container):
    state = ended(255, "Unknown")
    inits = [] if container == "main" else [{"name": container, "state": state}]
    pod = view({} if inits else state, phase="Failed", initContainerStatuses=inits)
    assert gist(pod.outcome) == ("interrupted", "NodeRebooted")
    assert gist(view(ended(255), phase="Failed").outcome) == ("failed", "Error")


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ('unable to start container process: exec: "trian": executable file not found', "failed"),
        ('exec: "/train": stat /train: no such file or directory', "failed"),
        ("chdir to cwd (/x) set in config.json failed: permission denied", "failed"),
        ("container init was OOM-killed (memory limit too low?)", "failed"),
        ("failed to generate spec: no users found", "failed"),
        (
            "nvidia-container-cli: initialization error: nvml error: driver not loaded",
            "interrupted",
        ),
        ("error running hook #0: fork/exec /usr/bin/hook: no such file", "interrupted"),
        ("CDI device injection failed: unresolvable CDI devices nvidia.com/gpu=0", "interrupted"),
        ("unable to apply cgroup configuration: Timeout waiting for systemd", "interrupted"),
        ("context deadline exceeded", "interrupted"),
    ],
)
def test_a_container_that_cannot_be_started_or_created(message, kind):
    assert view(ended(128, "StartError", message=message), phase="Failed").outcome.kind == kind
    stuck = view({"waiting": {"reason": "CreateContainerError", "message": message}})
    assert PodTimeouts(ContextSettings(), pinned=True).deadline(stuck, 0)[1].kind == kind


@pytest.mark.parametrize(
    ("waiting", "events", "wanted"),
    [
        ("ErrImagePull", [("Pulling", 1), ("Failed", 2)], (120, "failed")),
        ("ImagePullBackOff", [("Failed", 2), ("Pulling", 3)], (1800, "interrupted")),
        ("ErrImagePull", [("Pulling", 3), ("Failed", 2)], (1800, "interrupted")),
        ("ErrImagePull: no space left on device", [], (120, "interrupted")),
        ("ContainerCreating", [("FailedCreatePodSandBox", 1)], (120, "interrupted")),
        ("ContainerCreating", [('FailedMount: secret "a" not found', 1)], (120, "failed")),
        (
            "ContainerCreating",
            [("FailedMount: driver name a not found in the list of registered CSI drivers", 1)],
            (120, "interrupted"),
        ),
    ],
)
def test_how_long_a_pod_may_take_to_start(waiting, events, wanted):
    patience = PodTimeouts(ContextSettings(), pinned=True)
    for text, time in events:
        patience.on_event("p0", PodEvent(text.partition(":")[0], text, time=time))
    pod = view({"waiting": {"reason": waiting.partition(":")[0], "message": waiting}})
    seconds, outcome = patience.deadline(pod, 0)
    assert (seconds, outcome.kind) == wanted


def test_all_ranks_are_stopped_as_soon_as_one_is_being_deleted():
    outcome = outcome_of([view(RUNNING), view(RUNNING, metadata=deleted(5), rank=1)])
    assert (*gist(outcome), outcome.rank) == ("interrupted", "PodLost", 1)


def test_a_rank_that_missed_a_rebooting_peer_is_not_the_cause():
    ranks = [view(ended(1)), view(ended(255, "Unknown", 50), metadata=deleted(11), rank=1)]
    outcome = final_outcome(Outcome("failed", "Error"), ranks, {"p1"})
    assert gist(outcome) == ("interrupted", "NodeRebooted")
