"""Deciding a job's next state when an attempt ends. Every retry is decided here.

A pod that one context refuses arrives as `withdrawn` while another context may still take the job.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from broker.model.job import JobSpec
from broker.model.reasons import Reason
from workers.outcomes.outcome import PERMANENT_REFUSALS, Outcome, StopRequest

RetryCounter = Literal["failures", "interruptions", "recoveries"]

_FIRST_BACKOFF_SECONDS = 1.0
_MAX_BACKOFF_SECONDS = 300.0
_MAX_RECOVERIES = 1000
_NEVER_RETRIED = PERMANENT_REFUSALS | {Reason.INVALID_IMAGE_NAME, Reason.QUEUE_TIMEOUT}


@dataclass(frozen=True, slots=True)
class NextState:
    """What becomes of a job whose attempt has ended."""

    state: Literal["queued", "succeeded", "failed", "cancelled"]
    outcome: Outcome
    """What is recorded of the attempt."""
    cause: Outcome
    """What gives the job its reason and message."""
    counter: RetryCounter | None = None
    """The retries that the attempt counts against."""
    delay: float = 0.0
    """The backoff, in seconds, before the job may start again."""


def next_state(
    outcome: Outcome,
    spec: JobSpec,
    retries_used: Mapping[str, int],
    requests: Sequence[StopRequest] = (),
) -> NextState:
    """`requests` are those that others have made to stop the attempt, the strongest first."""
    if outcome.kind == "succeeded":
        # A success stands even if a request to stop was on its way.
        return NextState("succeeded", outcome, outcome)
    if not requests:
        return _retry_or_end(outcome, spec, retries_used)
    cause = requests[0].cause
    # A pod that was deleted on request looks lost to a worker that took over meanwhile.
    if outcome.reason == Reason.POD_LOST or outcome in [each.cause for each in requests]:
        outcome = cause
    usual = _retry_or_end(outcome, spec, retries_used)
    if cause.kind == "cancelled":
        return replace(usual, state="cancelled", cause=cause, delay=0.0)
    return usual


def _retry_or_end(outcome: Outcome, spec: JobSpec, used: Mapping[str, int]) -> NextState:
    if outcome.kind == "cancelled":
        return NextState("cancelled", outcome, outcome)
    if outcome.kind in ("withdrawn", "abandoned"):
        return NextState("queued", outcome, outcome)
    if outcome.reason in _NEVER_RETRIED:
        return NextState("failed", outcome, outcome)
    counter, allowed = _retry_limit(outcome, spec)
    if (count := used.get(counter, 0)) >= allowed:
        return NextState("failed", outcome, outcome, counter)
    delay = min(_FIRST_BACKOFF_SECONDS * 2 ** min(count, 20), _MAX_BACKOFF_SECONDS)
    return NextState("queued", outcome, outcome, counter, delay)


def _retry_limit(outcome: Outcome, spec: JobSpec) -> tuple[RetryCounter, int]:
    if outcome.kind == "interrupted":
        return "interruptions", spec.infra_retries
    recoverable = outcome.exit_code in spec.recover_on_exit_codes
    if recoverable and outcome.reason != Reason.DEADLINE_EXCEEDED:
        return "recoveries", _MAX_RECOVERIES
    return "failures", spec.retries
