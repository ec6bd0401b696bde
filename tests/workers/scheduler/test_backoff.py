"""Which ends of attempts slow a line down."""

from workers.outcomes.outcome import Outcome
from workers.scheduler.backoff import LineBackoff

UNSCHEDULABLE = Outcome("withdrawn", "Unschedulable")
SUCCEEDED = Outcome("succeeded")


def after(*outcomes):
    backoff = LineBackoff()
    for outcome in outcomes:
        backoff.on_attempt_ended("line", outcome, 0)
    return backoff.permissions("line", 0, may_ask_autoscaler=True)


def test_a_line_is_unpinned_only_by_unschedulable_pins_in_a_row():
    assert after(UNSCHEDULABLE, SUCCEEDED, UNSCHEDULABLE).may_pin
    assert not after(UNSCHEDULABLE, UNSCHEDULABLE, SUCCEEDED).may_pin


def test_a_drained_job_may_start_again_at_once():
    assert after(Outcome("withdrawn", "Drained"))
    assert after(Outcome("withdrawn", "ProvisionTimeout")) is None
