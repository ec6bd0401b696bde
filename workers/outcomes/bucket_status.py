"""What a pod's status says about the containers that copy and mount its buckets."""

from collections.abc import Iterator

from broker.model.reasons import Reason
from broker.types import Json
from workers.manifests.naming import COPIER, MOUNTER
from workers.outcomes.node_faults import runtime_failure
from workers.outcomes.outcome import Outcome

COPYING, COPY_FAILED, MOUNT_FAILED = Reason.COPYING, Reason.COPY_FAILED, Reason.MOUNT_FAILED

_UNFINISHED = (
    "a bucket's mount was stopped before it had uploaded all that the job wrote. "
    "Raise the job's grace_period, which policy.max_grace_period may cap"
)


def is_copying(status: Json) -> bool:
    return any("running" in state for state, _ in _states(status, COPIER))


def has_mount(status: Json) -> bool:
    return any(_states(status, MOUNTER))


def is_uploading(status: Json) -> bool:
    """For a pod whose `main` has ended: whether a mount may still hold some of its output."""
    over = status.get("phase") in ("Succeeded", "Failed")
    return not over and any("running" in state for state, _ in _states(status, MOUNTER))


def broken_mount(status: Json) -> Outcome | None:
    """The kubelet restarts a sidecar for ever, so the pod itself does not fail.

    It is told only after that restart, which clears the dead mount from the node.
    """
    for _, before in _states(status, MOUNTER):
        if ended := before.get("terminated"):
            return runtime_failure(ended) or Outcome("failed", MOUNT_FAILED, _problem(ended))
    return None


def bucket_failure(status: Json, disruption: Outcome | None, *, finished: bool) -> Outcome | None:
    """For a pod that has ended. `finished` says that the job succeeded, so its output matters."""
    for state, _ in _states(status, COPIER):
        if (ended := state.get("terminated")) and ended["exitCode"]:
            return Outcome("failed", COPY_FAILED, _problem(ended))
    if broken := broken_mount(status):
        return broken
    for state, _ in _states(status, MOUNTER):
        ended = state.get("terminated") or {}
        if ended and (fault := runtime_failure(ended)):
            return fault
        if ended.get("exitCode") and (
            ended.get("message") or ended.get("reason") == Reason.OOM_KILLED
        ):
            return Outcome("failed", MOUNT_FAILED, _problem(ended))
        if finished and ended.get("exitCode") != 0:
            return disruption or Outcome("failed", MOUNT_FAILED, _UNFINISHED)
    return None


def _states(status: Json, prefix: str) -> Iterator[tuple[Json, Json]]:
    for container in status.get("initContainerStatuses") or ():
        if container["name"].startswith(prefix):
            yield container.get("state") or {}, container.get("lastState") or {}


def _problem(ended: Json) -> str:
    if ended.get("reason") == Reason.OOM_KILLED:
        return "rclone ran out of memory. An administrator can raise kubernetes.data.memory"
    said = " ".join((ended.get("message") or "").split())
    return said or f"rclone's container exited with code {ended['exitCode']}"
