"""The closed set of endings that /metrics tells apart. Kubernetes may give any word at all."""

from collections.abc import Mapping

_FAILED = (
    *("Error", "SetupFailed", "OOMKilled", "DeadlineExceeded", "QueueTimeout", "Evicted"),
    *("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError"),
    *("StartError", "InitFailed", "UploadFailed", "FailedMount", "CopyFailed", "MountFailed"),
    *("PodRefused", "ServiceRefused", "IngressRefused", "SecretRefused"),
    *("PolicyRefused", "InvalidPod", "UploadMissing"),
)
_INTERRUPTED = ("Evicted", "Preempted", "PodLost", "NodeLost", "StartTimeout", "NameTaken")
_NODE_FAULTS = (
    "NodeRebooted",
    "UnexpectedAdmissionError",
    "FailedCreatePodSandBox",
    "NetworkNotReady",
)
_REFUSED = ("PodRefused", "ServiceRefused", "IngressRefused", "SecretRefused")

ATTEMPTS: Mapping[str, tuple[str, ...]] = {
    "succeeded": ("",),
    "failed": _FAILED,
    "interrupted": (*_INTERRUPTED, *_NODE_FAULTS, "StartError"),
    "withdrawn": (
        "Unschedulable",
        "ProvisionTimeout",
        "QuotaExceeded",
        "Forbidden",
        "Drained",
        *_REFUSED,
    ),
    "cancelled": ("Cancelled",),
    "abandoned": ("Requeued",),
}
JOBS: Mapping[str, tuple[str, ...]] = {
    "succeeded": ("",),
    "failed": (*_FAILED, *ATTEMPTS["interrupted"]),
    "cancelled": ("Cancelled", "DependencyFailed"),
    "rejected": (
        *("NeverFits", "OverGpuLimit", "TooManyQueued"),
        *("PolicyRefused", "DataRefused", "InvalidPod", "UploadMissing", "UploadLimitReached"),
    ),
}


def endings(
    tallies: Mapping[str, str], known: Mapping[str, tuple[str, ...]]
) -> dict[tuple[str, str], int]:
    """Every series is there from the start, or Prometheus would miss its first rise."""
    counts = {(how, reason): 0 for how, reasons in known.items() for reason in (*reasons, "Other")}
    for field, count in tallies.items():
        match field.split(" ", 2):
            case ["ended", how, reason] if how in known:
                counts[how, reason if reason in known[how] else "Other"] += int(count)
    return counts
