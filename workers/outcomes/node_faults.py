"""Telling the faults of a node's runtime and plugins from those of the job that met them."""

import re
from collections.abc import Mapping
from typing import Any

from broker.model.reasons import Reason
from workers.outcomes.outcome import Outcome

REBOOTED = Outcome(
    "interrupted", Reason.NODE_REBOOTED, "its node or the node's container runtime was restarted"
)
PULL_ERRORS = (Reason.ERR_IMAGE_PULL, Reason.IMAGE_PULL_BACKOFF)
# With these, the kubelet is objecting to the job's image or configuration.
_ABOUT_THE_JOB = (
    *PULL_ERRORS,
    *("ErrImageNeverPull", Reason.INVALID_IMAGE_NAME, "SignatureValidationFailed"),
    *(Reason.CREATE_CONTAINER_CONFIG_ERROR, "PostStartHookError", "CrashLoopBackOff"),
)
_ABOUT_THE_NODE = re.compile(
    r"nvidia-container|running \w* ?hook|CDI device|no space left on device"
    r"|failed to sync \w+ cache|input/output error|read-only file system.*containerd"
)
# What runtimes say of a command, folder, user, mount or limit that no node could start with.
_UNSTARTABLE = re.compile(
    r"(?<!fork/)\bexec:? [\"/`]|executable file|exec format error|argument list too long"
    r"|no command specified|chdir|no users found|unable to find (user|group)|not a directory"
    r"|(create|make) mountpoint|memory limit too low|minimum memory limit|invalid environment"
    r"|unknown capability",
    re.IGNORECASE,
)
_SHORT_NAME = "short name mode is enforcing"  # CRI-O
_MISSING_OBJECT = re.compile(r'"[^"]+" not found|references non-existent')


def start_failure(reason: str, message: str) -> Outcome:
    """The outcome of a container that could not be pulled, created or started."""
    if _SHORT_NAME in message:
        remedy = "Write the image's registry before its name, or set kubernetes.default_registry"
        return Outcome("failed", reason, f"{message}. {remedy}")
    unexplained = reason == Reason.START_ERROR and not message
    jobs_own = reason in _ABOUT_THE_JOB or unexplained or _UNSTARTABLE.search(message)
    blamed = jobs_own and not _ABOUT_THE_NODE.search(message)
    return Outcome("failed" if blamed else "interrupted", reason, message or "it could not start")


def event_failure(reason: str, message: str) -> Outcome | None:
    """The outcome of a pod that is held up by a cause which only its events tell."""
    if reason == Reason.FAILED_MOUNT and "registered CSI drivers" in message:
        return Outcome("interrupted", reason, message)
    if reason == Reason.FAILED_MOUNT and _MISSING_OBJECT.search(message):
        return Outcome("failed", reason, message)
    if reason in (Reason.FAILED_CREATE_POD_SANDBOX, Reason.NETWORK_NOT_READY):
        return Outcome("interrupted", reason, message)
    return None


def runtime_failure(terminated: Mapping[str, Any]) -> Outcome | None:
    """The outcome of a container that its runtime ended, or None if its program did."""
    reason = terminated.get("reason")
    # A program's own exit with 255 has the reason Error.
    if reason == "Unknown" and terminated["exitCode"]:
        return REBOOTED
    if reason == "ContainerStatusUnknown":
        return Outcome("interrupted", Reason.POD_LOST, "the node lost track of the container")
    if reason in (Reason.START_ERROR, "ContainerCannotRun"):
        return start_failure(Reason.START_ERROR, terminated.get("message") or "")
    return None
