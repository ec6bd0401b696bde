"""How an attempt ended, and what that means for its job."""

from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["succeeded", "failed", "interrupted", "withdrawn", "cancelled"]

REFUSALS = {"PodRefused", "ServiceRefused", "IngressRefused", "SecretRefused"}
REFUSALS |= {"InvalidPod", "PolicyRefused"}
"""Another attempt in the same context would meet these again."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """`failed` is the job's own doing and `interrupted` the infrastructure's.

    A `withdrawn` attempt never started, so it counts against nothing. `result` is JSON text.
    """

    kind: Kind
    reason: str | None = None
    message: str | None = None
    exit_code: int | None = None
    result: str | None = None
    rank: int = field(default=0, compare=False)
    """Whose pod it comes from."""


CANCELLED = Outcome("cancelled", "Cancelled", "cancelled")


# Refusals that are the context's trouble and would meet any job.
_CONTEXTS_OWN = (
    "cannot create resource",
    "because it is being terminated",
    "error looking up service account",
    "no API token found",
)
BLOCKING = ("QuotaExceeded", "Forbidden")
"""The reasons for which like pods would be refused too, for now."""


def outcome_of_refusal(status: int, message: str, kind: str = "pod") -> Outcome | None:
    """None if the same request is worth sending again."""
    message = message.partition("is forbidden: ")[2] or message
    if status == 403 and ("exceeded quota" in message or "status unknown for quota" in message):
        return Outcome("withdrawn", "QuotaExceeded", message)
    if status == 404 or (status == 403 and any(words in message for words in _CONTEXTS_OWN)):
        return Outcome("withdrawn", "Forbidden", f"{message}. See `broker check`")
    if status == 500 and "failed calling webhook" in message:
        return Outcome("withdrawn", "Forbidden", message)
    if status in (400, 403, 413, 422):
        reason = f"{kind.capitalize()}Refused"
        return Outcome("failed", reason, f"Kubernetes refused the {kind}: {message}"[:1000])
    return None
