"""Deciding a job's next state when an attempt ends. Every retry is decided here."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from broker.model.job import JobSpec
from workers.outcomes.outcome import REFUSALS, Outcome

Counter = Literal["failures", "interruptions", "recoveries"]
_FIRST_DELAY = 1.0
_MAX_DELAY = 300.0
_MAX_RECOVERIES = 1000
_FINAL = REFUSALS | {"InvalidImageName", "QueueTimeout"}


@dataclass(frozen=True, slots=True)
class NextState:
    """`counter` is the one to raise, and `delay` the seconds before the job may start again."""

    state: Literal["queued", "succeeded", "failed", "cancelled"]
    counter: Counter | None = None
    delay: float = 0.0


def settlement_of(outcome: Outcome, spec: JobSpec, counts: Mapping[str, str]) -> NextState:
    """`counts` holds the counters as earlier attempts left them."""
    if outcome.kind == "withdrawn":
        return NextState("queued")
    if outcome.kind == "succeeded" or outcome.kind == "cancelled":
        return NextState(outcome.kind)
    if outcome.reason in _FINAL:
        return NextState("failed")
    counter: Counter
    if outcome.kind == "interrupted":
        counter, allowed = "interruptions", spec.infra_retries
    elif outcome.exit_code in spec.recover_on_exit_codes and outcome.reason != "DeadlineExceeded":
        counter, allowed = "recoveries", _MAX_RECOVERIES
    else:
        counter, allowed = "failures", spec.retries
    used = int(counts.get(counter, 0))
    if used >= allowed:
        return NextState("failed", counter)
    return NextState("queued", counter, min(_FIRST_DELAY * 2 ** min(used, 20), _MAX_DELAY))
