"""The closed set of endings that /metrics tells apart. Kubernetes may give any word at all."""

from collections.abc import Mapping

from broker.model.reasons import Reason

_FAILED = (
    *(
        Reason.ERROR,
        Reason.SETUP_FAILED,
        Reason.OOM_KILLED,
        Reason.DEADLINE_EXCEEDED,
        Reason.QUEUE_TIMEOUT,
        Reason.EVICTED,
    ),
    *(
        Reason.ERR_IMAGE_PULL,
        Reason.IMAGE_PULL_BACKOFF,
        Reason.INVALID_IMAGE_NAME,
        Reason.CREATE_CONTAINER_CONFIG_ERROR,
    ),
    *(
        Reason.START_ERROR,
        Reason.INIT_FAILED,
        Reason.UPLOAD_FAILED,
        Reason.FAILED_MOUNT,
        Reason.COPY_FAILED,
        Reason.MOUNT_FAILED,
    ),
    *(Reason.POD_REFUSED, Reason.SERVICE_REFUSED, Reason.INGRESS_REFUSED, Reason.SECRET_REFUSED),
    *(Reason.POLICY_REFUSED, Reason.NAMESPACE_REFUSED, Reason.INVALID_POD, Reason.UPLOAD_MISSING),
)
_INTERRUPTED = (
    Reason.EVICTED,
    Reason.PREEMPTED,
    Reason.POD_LOST,
    Reason.NODE_LOST,
    Reason.START_TIMEOUT,
    Reason.NAME_TAKEN,
)
_NODE_FAULTS = (
    Reason.NODE_REBOOTED,
    Reason.UNEXPECTED_ADMISSION_ERROR,
    Reason.FAILED_CREATE_POD_SANDBOX,
    Reason.NETWORK_NOT_READY,
)
_REFUSED = (
    Reason.POD_REFUSED,
    Reason.SERVICE_REFUSED,
    Reason.INGRESS_REFUSED,
    Reason.SECRET_REFUSED,
)

ATTEMPTS: Mapping[str, tuple[str, ...]] = {
    "succeeded": ("",),
    "failed": _FAILED,
    "interrupted": (*_INTERRUPTED, *_NODE_FAULTS, Reason.START_ERROR),
    "withdrawn": (
        Reason.UNSCHEDULABLE,
        Reason.PROVISION_TIMEOUT,
        Reason.QUOTA_EXCEEDED,
        Reason.FORBIDDEN,
        Reason.DRAINED,
        Reason.RECLAIMED,
        *_REFUSED,
    ),
    "cancelled": (Reason.CANCELLED,),
    "abandoned": (Reason.REQUEUED,),
}
JOBS: Mapping[str, tuple[str, ...]] = {
    "succeeded": ("",),
    "failed": (*_FAILED, *ATTEMPTS["interrupted"]),
    "cancelled": (Reason.CANCELLED, Reason.DEPENDENCY_FAILED, Reason.SKIPPED),
    "rejected": (
        *(Reason.NEVER_FITS, Reason.OVER_GPU_LIMIT, Reason.TOO_MANY_QUEUED),
        *(
            Reason.POLICY_REFUSED,
            Reason.NAMESPACE_REFUSED,
            Reason.DATA_REFUSED,
            Reason.INVALID_POD,
            Reason.UPLOAD_MISSING,
            Reason.UPLOAD_LIMIT_REACHED,
        ),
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
