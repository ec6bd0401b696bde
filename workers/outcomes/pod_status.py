"""What a pod's object says about the attempt that it belongs to."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from broker.model.reasons import Reason
from broker.types import Json
from workers.manifests import naming
from workers.outcomes import bucket_status
from workers.outcomes.node_faults import runtime_failure
from workers.outcomes.outcome import Outcome
from workers.outcomes.results import containers_in, peak_memory_of, result_of

Stage = Literal["new", "gated", "unschedulable", "preparing", "stuck", "running", "ended"]

LOST = Outcome("interrupted", Reason.POD_LOST, "the pod was deleted before it ended")
_DONE = Outcome("succeeded", exit_code=0)

_MAX_MESSAGE = 1000
# A node's clock and the API server's may differ by this much.
_SKEW_SECONDS = 2
_TEARDOWN_SECONDS = 60
# Waiting reasons that say nothing, and those that no amount of waiting cures.
_ROUTINE = ("ContainerCreating", "PodInitializing")
_HOPELESS = (Reason.INVALID_IMAGE_NAME,)
# Failures known only by an exit code, which a deletion can cause too.
_BY_EXIT = (Reason.ERROR, Reason.INIT_FAILED, Reason.SETUP_FAILED)
# What templates/entry.sh leaves in place of a result.
_SETUP_FAILED = "setup failed\n"
# The pod's own reason is `Evicted` here too, but it was the job that filled its disk.
_OWN_EXCESS = ("exceeds the total limit", "exceeded its local ephemeral storage", "EmptyDir volume")


@dataclass(frozen=True, slots=True)
class PodView:
    """What the broker needs to know of one of its pods.

    `reason` and `message` describe the stage. `outcome` is set once nothing can change it.
    """

    name: str
    uid: str
    job_id: str
    attempt: int
    node: str | None
    deleting: bool
    has_finalizer: bool
    stage: Stage
    reason: str = ""
    message: str = ""
    outcome: Outcome | None = None
    started: bool = False
    gone: bool = False
    rank: int = 0
    address: str = ""
    done: bool = False
    """Its run has succeeded, and it lingers for the other ranks."""
    grace: int = 0
    """The seconds that its deletion allows it."""
    scripted: bool = False
    """Its entry script exits with 0 only if the job ran to its end."""
    disruption: Outcome | None = None
    """Set if the pod has been told to stop, unless its program had clearly ended by then."""
    finished_at: str = ""
    bound_at: str = ""
    vacated_at: str = ""
    """When the last of its containers ended, sidecars included."""
    serial: int = 0
    """The resource version at which its outcome was first seen, to tell which end came first."""
    log_container: str = ""
    """The container whose log is the job's: `main` once it has run, or an init one that failed."""
    image: str = ""
    """Of that container, or else of `main`."""
    awaiting_files: bool = False
    has_mount: bool = False
    """By FUSE, so its output is safe only once the pod has been seen to end well."""
    holds_outputs: bool = False
    """Whether the container that keeps its outputs is running."""
    peak_memory: int | None = None

    @property
    def forced(self) -> bool:
        """Deleted with no grace period, which says nothing of whether its node has stopped it."""
        return self.deleting and not self.grace and not self.stopped

    @property
    def stopped(self) -> bool:
        return self.outcome is not None

    def vanished(self) -> "PodView":
        outcome = self.outcome or (_DONE if self.done and not self.has_mount else LOST)
        return replace(self, stage="ended", outcome=outcome, gone=True, holds_outputs=False)

    def after(self, earlier: "PodView | None") -> "PodView":
        """This view, with what only the order of events shows."""
        if earlier is None or earlier.uid != self.uid:
            return self
        outcome = earlier.outcome or self.outcome
        told_first = earlier.disruption and not (earlier.outcome or earlier.finished_at)
        if outcome and told_first and self.disruption and not self.done:
            outcome = _disturbed(outcome, self.disruption, scripted=self.scripted)
        serial = earlier.serial if earlier.outcome else self.serial
        started, log_container = (
            self.started or earlier.started,
            self.log_container or earlier.log_container,
        )
        return replace(
            self,
            outcome=outcome,
            started=started,
            serial=serial,
            log_container=log_container,
            done=self.done or earlier.done,
        )


def view_of(pod: Json, install: str) -> PodView | None:
    """None unless the pod belongs to this installation."""
    metadata, status = pod["metadata"], pod.get("status") or {}
    labels = metadata.get("labels") or {}
    attempt = labels.get(naming.ATTEMPT, "")
    if labels.get(naming.INSTALL) != install or naming.JOB not in labels or not attempt.isdecimal():
        return None
    node = (pod.get("spec") or {}).get("nodeName")
    main = _state(status, naming.MAIN)
    done = _is_done(status)
    scripted = _is_scripted(pod)
    outcome = _outcome(metadata, status, main, node, scripted=scripted)
    notice, ran_on = _stop_notice(metadata, status, main.get("terminated") or {})
    if outcome and notice and ran_on:
        outcome = _disturbed(outcome, notice, scripted=scripted)
    if done and outcome and outcome.kind != "succeeded":
        unsaved = bucket_status.bucket_failure(status, _disruption(status), finished=True)
        outcome = replace(unsaved or _DONE, result=outcome.result)
    rank, version = labels.get(naming.RANK, ""), metadata.get("resourceVersion", "")
    stage, reason, message = _stage(status, main, node)
    started = (
        "running" in main
        or (stage == "running" and not outcome)
        or _ran(main.get("terminated"))
        or status.get("phase") == "Succeeded"
    )
    log_container = naming.MAIN if started else _failed_init(status)[0]
    return PodView(
        name=metadata["name"],
        uid=metadata.get("uid", ""),
        job_id=labels[naming.JOB],
        attempt=int(attempt),
        node=node,
        deleting="deletionTimestamp" in metadata,
        has_finalizer=naming.FINALIZER in (metadata.get("finalizers") or ()),
        stage="ended" if outcome else stage,
        reason="" if outcome else reason,
        message=message[:_MAX_MESSAGE],
        outcome=outcome,
        rank=int(rank) if rank.isdecimal() else 0,
        address=status.get("podIP") or "",
        done=done,
        scripted=scripted,
        disruption=notice,
        grace=metadata.get("deletionGracePeriodSeconds") or 0,
        finished_at=main.get("terminated", {}).get("finishedAt") or "",
        bound_at=_condition(status, "PodScheduled").get("lastTransitionTime") or "",
        vacated_at=_vacated_at(status) if outcome else "",
        serial=int(version) if version.isdecimal() else 0,
        started=started,
        log_container=log_container,
        image=_image(pod, log_container or naming.MAIN),
        awaiting_files="running" in _state(status, naming.FILES, "initContainerStatuses"),
        has_mount=bucket_status.has_mount(status),
        holds_outputs="running" in _state(status, naming.COLLECTION),
        peak_memory=peak_memory_of(main.get("terminated")),
    )


def _state(status: Json, container: str, group: str = "containerStatuses") -> Json:
    containers = status.get(group) or ()
    return next((c.get("state") or {} for c in containers if c["name"] == container), {})


def _is_done(status: Json) -> bool:
    """As a sidecar, the container that says so is started again after its end."""
    return any(
        (container.get(state) or {}).get("terminated", {}).get("exitCode") == 0
        for group in ("containerStatuses", "initContainerStatuses")
        for container in status.get(group) or ()
        if container["name"] == naming.DONE
        for state in ("state", "lastState")
    )


def _image(pod: Json, container: str) -> str:
    spec = pod.get("spec") or {}
    containers = (*(spec.get("containers") or ()), *(spec.get("initContainers") or ()))
    return next((c.get("image", "") for c in containers if c.get("name") == container), "")


def _vacated_at(status: Json) -> str:
    groups = (status.get(each) or () for each in ("initContainerStatuses", "containerStatuses"))
    states = [container.get("state") or {} for group in groups for container in group]
    if any("running" in state for state in states):
        return ""
    return max((each.get("terminated", {}).get("finishedAt") or "" for each in states), default="")


def _ran(ended: Json | None) -> bool:
    return ended is not None and ended.get("reason") not in (
        "ContainerStatusUnknown",
        Reason.START_ERROR,
    )


def _condition(status: Json, kind: str) -> Json:
    return next((each for each in status.get("conditions") or () if each["type"] == kind), {})


def _stage(status: Json, main: Json, node: str | None) -> tuple[Stage, str, str]:
    if broken := bucket_status.broken_mount(status):
        return "stuck", broken.reason or "", broken.message or ""
    if "running" in main or "terminated" in main or (status.get("phase") == "Running" and not main):
        return "running", "", ""
    if bucket_status.is_copying(status):
        return "preparing", bucket_status.COPYING, "copying from a bucket"
    if waiting := _waiting_error(status):
        return "stuck", waiting["reason"], waiting.get("message") or waiting["reason"]
    if node:
        return "preparing", Reason.SCHEDULED, f"scheduled on {node}"
    scheduled = _condition(status, "PodScheduled")
    if scheduled.get("reason") == Reason.SCHEDULING_GATED:
        return "gated", Reason.SCHEDULING_GATED, "held back by a scheduling gate, such as Kueue's"
    if scheduled.get("reason") == Reason.UNSCHEDULABLE:
        return "unschedulable", Reason.UNSCHEDULABLE, scheduled.get("message") or "no node has room"
    return "new", "", ""


def _waiting_error(status: Json) -> Json | None:
    for group in ("initContainerStatuses", "containerStatuses"):
        for container in status.get(group) or ():
            waiting: Json = (container.get("state") or {}).get("waiting") or {}
            if waiting.get("reason") and waiting["reason"] not in _ROUTINE:
                return waiting
    return None


def _outcome(
    metadata: Json, status: Json, main: Json, node: str | None, *, scripted: bool
) -> Outcome | None:
    # It is `main` that ends the attempt: a plain sidecar would keep the pod running for ever.
    ended, phase = main.get("terminated"), status.get("phase")
    code = ended["exitCode"] if ended and ended.get("reason") != "ContainerStatusUnknown" else None
    deleting = "deletionTimestamp" in metadata
    if ended and bucket_status.is_uploading(status):
        return None
    if ended and not (deleting or (scripted and code == 0)) and _cause_may_follow(status):
        return None
    failure = bucket_status.bucket_failure(status, _disruption(status), finished=code == 0)
    # A command that the kubelet stops may save its work and exit with 0.
    finished = code == 0 and (scripted or not status.get("reason"))
    result, problem = result_of(ended, containers_in(status))
    if finished or (ended is None and phase == "Succeeded"):
        if failure:
            return replace(failure, exit_code=0, result=result)
        return Outcome("succeeded", None, problem, 0, result)

    abandoned = deleting and not node
    if not (ended or phase == "Failed" or abandoned):
        waiting = _waiting_error(status)
        if waiting and waiting["reason"] in _HOPELESS:
            return Outcome("failed", waiting["reason"], waiting.get("message"))
        return None

    cause = _outside_cause(status, deleting, ended) or failure or _own_failure(status, ended)
    message = cause.message and cause.message[:_MAX_MESSAGE]
    if problem and _ran(ended) and cause.kind == "failed" and cause.reason != Reason.SETUP_FAILED:
        message = f"{message}; {problem}"
    return replace(cause, message=message, exit_code=code, result=result)


def _cause_may_follow(status: Json) -> bool:
    """A kubelet can report that the containers have ended before it says that it ended them."""
    containers = status.get("containerStatuses") or ()
    return status.get("phase") == "Running" and all(
        "terminated" in (each.get("state") or {}) for each in containers
    )


def _stop_notice(metadata: Json, status: Json, ended: Json) -> tuple[Outcome | None, bool]:
    """Why the pod was told to stop, and whether its times show that it ended only after that."""
    notice, finished = _disruption(status), _seconds(ended.get("finishedAt"))
    if notice:
        condition = _disrupting_condition(status)
        told = _seconds(condition.get("lastTransitionTime"))
        # A kubelet adds its own condition only after it has stopped the pod.
        ran_on = finished >= told or condition.get("reason") == "TerminationByKubelet"
    elif deadline := _seconds(metadata.get("deletionTimestamp")):
        notice, told = LOST, deadline - (metadata.get("deletionGracePeriodSeconds") or 0)
        # The kubelet's own last deletion overwrites that time. But the first one raised the
        # generation, and since Kubernetes 1.34 a status says which generation it is about.
        seen = status.get("observedGeneration", 0) == metadata.get("generation")
        ran_on = finished > told or (seen and finished > told - _TEARDOWN_SECONDS)
    else:
        return None, False
    if not (told and finished):
        return notice, False
    return (notice, ran_on) if ran_on or finished >= told - _SKEW_SECONDS else (None, False)


def _disturbed(outcome: Outcome, notice: Outcome, *, scripted: bool) -> Outcome:
    """What an end comes to if the pod was told to stop first. Exit codes then say nothing."""
    if outcome.reason in _BY_EXIT or (outcome.kind == "succeeded" and not scripted):
        return replace(notice, exit_code=outcome.exit_code, result=outcome.result)
    return outcome


def _seconds(timestamp: str | None) -> float:
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else 0


def _outside_cause(status: Json, deleting: bool, ended: Json | None) -> Outcome | None:
    reason, message = status.get("reason"), status.get("message") or ""
    if reason == Reason.DEADLINE_EXCEEDED or any(words in message for words in _OWN_EXCESS):
        return Outcome("failed", reason, message)
    if reason:
        return Outcome("interrupted", reason, message or f"the node ended the pod: {reason}")
    if disruption := _disruption(status):
        return disruption
    last = ended or _failed_init(status)[1]
    if last and (fault := runtime_failure(last)):
        return fault
    # It may have failed before anyone deleted it. Only the exit code tells.
    if deleting and (last is None or _stopped_by_signal(last)):
        return LOST
    return None


def _disruption(status: Json) -> Outcome | None:
    if not (condition := _disrupting_condition(status)):
        return None
    if condition["type"] == "TerminationTarget":
        cause = condition.get("message") or condition.get("reason") or "no reason was given"
        return Outcome("interrupted", Reason.PREEMPTED, f"Kueue stopped the pod: {cause}")
    words = {"PreemptionByScheduler": Reason.PREEMPTED, "DeletionByPodGC": Reason.NODE_LOST}
    word = words.get(condition.get("reason", ""), Reason.EVICTED)
    return Outcome("interrupted", word, condition.get("message") or "the pod was evicted")


def _disrupting_condition(status: Json) -> Json:
    """Kubernetes sets the first before it stops a pod, and Kueue the second."""
    found = (_condition(status, kind) for kind in ("DisruptionTarget", "TerminationTarget"))
    return next((each for each in found if each.get("status") == "True"), {})


def _is_scripted(pod: Json) -> bool:
    containers = (pod.get("spec") or {}).get("containers") or ()
    return any(naming.is_entry(each.get("command") or ()) for each in containers)


def _stopped_by_signal(ended: Json) -> bool:
    return ended["exitCode"] in (137, 143) and ended.get("reason") != Reason.OOM_KILLED


def _failed_init(status: Json) -> tuple[str, Json | None]:
    for container in status.get("initContainerStatuses") or ():
        ended = (container.get("state") or {}).get("terminated")
        if ended and ended["exitCode"] and container["name"] != naming.DONE:
            return container["name"], ended
    return "", None


def _own_failure(status: Json, ended: Json | None) -> Outcome:
    if ended is None:
        name, init = _failed_init(status)
        if init:
            message = f"init container {name} exited with code {init['exitCode']}"
            return Outcome("failed", Reason.INIT_FAILED, message)
        return Outcome("interrupted", Reason.POD_LOST, "the pod failed before the job started")
    if ended.get("reason") == Reason.OOM_KILLED:
        return Outcome("failed", Reason.OOM_KILLED, "out of memory: raise resources.memory")
    if ended.get("message") == _SETUP_FAILED:
        return Outcome("failed", Reason.SETUP_FAILED, f"setup exited with code {ended['exitCode']}")
    return Outcome("failed", Reason.ERROR, f"exited with code {ended['exitCode']}")
