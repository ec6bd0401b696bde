"""How an attempt ended, and what that means for its job."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["succeeded", "failed", "interrupted", "withdrawn", "cancelled"]

INFRA_RETRIES = 3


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


@dataclass(frozen=True, slots=True)
class Settlement:
    state: Literal["queued", "succeeded", "failed", "cancelled"]
    counter: Literal["interruptions"] | None = None


def settlement_of(outcome: Outcome, interruptions: int) -> Settlement:
    """`interruptions` counts those of earlier attempts."""
    if outcome.kind == "withdrawn":
        return Settlement("queued")
    if outcome.kind == "interrupted":
        return Settlement("queued" if interruptions < INFRA_RETRIES else "failed", "interruptions")
    return Settlement(outcome.kind)
