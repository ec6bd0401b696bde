"""How an attempt ended, and what that means for its job."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from broker.model.job import JobSpec

Kind = Literal["succeeded", "failed", "interrupted", "withdrawn", "cancelled"]
Counter = Literal["failures", "interruptions", "recoveries"]

_FIRST_DELAY = 1.0
_LONGEST_DELAY = 300.0
_MOST_RECOVERIES = 1000
REFUSALS = {"PodRefused", "ServiceRefused", "IngressRefused", "SecretRefused"}
REFUSALS |= {"InvalidPod", "PolicyRefused"}
"""Another attempt in the same context would meet these again."""
_FINAL = REFUSALS | {"InvalidImageName", "QueueTimeout"}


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


@dataclass(frozen=True, slots=True)
class Settlement:
    """`counter` is the one to raise, and `delay` the seconds before the job may start again."""

    state: Literal["queued", "succeeded", "failed", "cancelled"]
    counter: Counter | None = None
    delay: float = 0.0


def settlement_of(outcome: Outcome, spec: JobSpec, counts: Mapping[str, str]) -> Settlement:
    """`counts` holds the counters as earlier attempts left them."""
    if outcome.kind == "withdrawn":
        return Settlement("queued")
    if outcome.kind == "succeeded" or outcome.kind == "cancelled":
        return Settlement(outcome.kind)
    if outcome.reason in _FINAL:
        return Settlement("failed")
    counter: Counter
    if outcome.kind == "interrupted":
        counter, allowed = "interruptions", spec.infra_retries
    elif outcome.exit_code in spec.recover_on_exit_codes and outcome.reason != "DeadlineExceeded":
        counter, allowed = "recoveries", _MOST_RECOVERIES
    else:
        counter, allowed = "failures", spec.retries
    used = int(counts.get(counter, 0))
    if used >= allowed:
        return Settlement("failed", counter)
    return Settlement("queued", counter, min(_FIRST_DELAY * 2 ** min(used, 20), _LONGEST_DELAY))
