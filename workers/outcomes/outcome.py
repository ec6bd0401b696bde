"""How an attempt ended, and requests to stop one."""

from dataclasses import dataclass, field
from typing import Literal

from broker.model.reasons import Reason

OutcomeKind = Literal["succeeded", "failed", "interrupted", "withdrawn", "cancelled", "abandoned"]

PERMANENT_REFUSALS = {
    Reason.POD_REFUSED,
    Reason.SERVICE_REFUSED,
    Reason.INGRESS_REFUSED,
    Reason.SECRET_REFUSED,
    Reason.INVALID_POD,
    Reason.POLICY_REFUSED,
    Reason.NAMESPACE_REFUSED,
}
"""Another attempt in the same context would meet these again."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """How an attempt ended. `result` is JSON text.

    `failed` is the job's own doing, and `interrupted` the infrastructure's. A `withdrawn` attempt
    counts against nothing: it never started, or the broker took it back. An `abandoned` one was
    given up while no worker could see it.
    """

    kind: OutcomeKind
    reason: str | None = None
    message: str | None = None
    exit_code: int | None = None
    result: str | None = None
    rank: int = field(default=0, compare=False)
    """Whose pod it comes from."""


@dataclass(frozen=True, slots=True)
class StopRequest:
    """A request to stop an attempt's pods, from a user, an operator or the worker itself."""

    cause: Outcome
    """What the attempt ends with, unless its pods turn out to have ended by themselves."""
    grace: float | None = None
    """The seconds from SIGTERM to SIGKILL. None leaves that to the pod."""


CANCELLED = Outcome("cancelled", Reason.CANCELLED, "cancelled")


# Refusals that are the context's own problem and would meet any job.
_CONTEXTS_OWN = (
    "cannot create resource",
    "because it is being terminated",
    "error looking up service account",
    "no API token found",
)
NEVER_STARTED = (Reason.UNSCHEDULABLE, Reason.PROVISION_TIMEOUT)
"""The reasons for which a pod is withdrawn in the belief that it has not started."""
TEMPORARY_REFUSALS = (Reason.QUOTA_EXCEEDED, Reason.FORBIDDEN)
"""The reasons for which like pods would be refused too, for now."""


def outcome_of_refusal(status: int, message: str, kind: str = "pod") -> Outcome | None:
    """None if the same request is worth sending again."""
    message = message.partition("is forbidden: ")[2] or message
    if status == 403 and ("exceeded quota" in message or "status unknown for quota" in message):
        return Outcome("withdrawn", Reason.QUOTA_EXCEEDED, message)
    if status == 404 or (status == 403 and any(words in message for words in _CONTEXTS_OWN)):
        return Outcome("withdrawn", Reason.FORBIDDEN, f"{message}. See `broker check`")
    if status == 500 and "failed calling webhook" in message:
        return Outcome("withdrawn", Reason.FORBIDDEN, message)
    if status in (400, 403, 413, 422):
        reason = f"{kind.capitalize()}Refused"
        return Outcome("failed", reason, f"Kubernetes refused the {kind}: {message}"[:1000])
    return None
