"""Pod statuses in the shapes that a kubelet reports."""

import time

from broker.types import Json
from workers.sandbox.agent.environment import main_container
from workers.sandbox.ports import LOOPBACK

REBOOTED = -1
"""In place of the exit code of a container that was running when its node rebooted."""


def timestamp() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def waiting(pod: Json, reason: str, message: str | None = None) -> Json:
    state = {"waiting": {"reason": reason, "message": message}}
    return _status(pod, "Pending", state, "ContainersNotReady")


def running(pod: Json, started: str) -> Json:
    return _status(pod, "Running", {"running": {"startedAt": started}}, None)


def ended(
    pod: Json, started: str | None, exit_code: int, message: str = "", reason: str | None = None
) -> Json:
    terminated = {
        "reason": reason or ("Error" if exit_code else "Completed"),
        "message": message,
        "startedAt": started,
        **_end(exit_code),
    }
    if exit_code:
        return _status(pod, "Failed", {"terminated": terminated}, "PodFailed")
    return _status(pod, "Succeeded", {"terminated": terminated}, "PodCompleted")


def with_others(status: Json, kind: str, exit_codes: dict[str, int]) -> Json:
    """Adds other containers that have ended, under `containerStatuses` or its like."""
    ended = [_other(name, {"terminated": _end(code)}) for name, code in exit_codes.items()]
    return status | {kind: [*status.get(kind, ()), *ended]}


def with_running(status: Json, name: str) -> Json:
    """Adds a container that goes on beside `main`, or after it."""
    other = _other(name, {"running": {"startedAt": timestamp()}}) | {"started": True}
    return status | {"phase": "Running", "containerStatuses": [*status["containerStatuses"], other]}


def initializing(pod: Json, exit_codes: dict[str, int], running: str | None = None) -> Json:
    """`exit_codes` are those of the init containers that have ended."""
    status = with_others(waiting(pod, "PodInitializing"), "initContainerStatuses", exit_codes)
    if running:
        state = {"running": {"startedAt": timestamp()}}
        status["initContainerStatuses"].append(_other(running, state) | {"started": True})
    return status | {"phase": "Failed"} if any(exit_codes.values()) else status


def start_failed(pod: Json, message: str) -> Json:
    return ended(pod, "1970-01-01T00:00:00Z", 128, message, "StartError")


def container_lost(pod: Json) -> Json:
    message = "The container could not be located when the pod was terminated"
    return ended(pod, None, 137, message, "ContainerStatusUnknown")


def past_deadline(status: Json) -> Json:
    message = "Pod was active on the node longer than the specified deadline"
    return status | {"phase": "Failed", "reason": "DeadlineExceeded", "message": message}


def _end(exit_code: int) -> Json:
    # As containerd reports a container whose process it no longer finds.
    lost = {"exitCode": 255, "reason": "Unknown"} if exit_code == REBOOTED else {}
    return {"exitCode": exit_code, "finishedAt": timestamp(), **lost}


def _other(name: str, state: Json) -> Json:
    fixed = {"image": "", "imageID": "", "ready": False, "restartCount": 0}
    return {"name": name, "state": state, **fixed}


def _status(pod: Json, phase: str, state: Json, not_ready: str | None) -> Json:
    now, container, is_running = timestamp(), main_container(pod), phase == "Running"
    own = {
        "PodReadyToStartContainers": (is_running, None),
        "Initialized": (True, None),
        "Ready": (is_running, not_ready),
        "ContainersReady": (is_running, not_ready),
    }
    conditions = [
        {"type": kind, "status": str(holds), "reason": reason, "lastTransitionTime": now}
        for kind, (holds, reason) in own.items()
    ]
    # The patch merges conditions by type, so those of other controllers stay.
    if not any(each["type"] == "PodScheduled" for each in pod["status"].get("conditions", ())):
        conditions.append({"type": "PodScheduled", "status": "True", "lastTransitionTime": now})
    return {
        "phase": phase,
        "conditions": conditions,
        "hostIP": LOOPBACK,
        "hostIPs": [{"ip": LOOPBACK}],
        "podIP": LOOPBACK,
        "podIPs": [{"ip": LOOPBACK}],
        "containerStatuses": [
            {
                "name": container["name"],
                "image": container["image"],
                "imageID": "",
                "ready": is_running,
                "started": is_running,
                "restartCount": 0,
                "state": state,
            }
        ],
    }
