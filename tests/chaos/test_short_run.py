"""`make chaos` in small: every kind of fault once."""

import pytest

from benchmarks.chaos.checker import check
from benchmarks.chaos.faults import KINDS
from benchmarks.chaos.run import Plan, run


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_promise_holds_under_every_kind_of_fault(server_programs, tmp_path):
    result = run(Plan(seed=1, jobs=200, faults=len(KINDS)), logs=tmp_path)

    assert check(result.evidence) == [], f"the logs are in {tmp_path}"
    # Now and then a fault finds nothing to hit.
    assert len(result.faults) >= len(KINDS) - 3
    pods = [pod for pod in result.evidence.history.pods.values() if pod.runs]
    assert {pod.context for pod in pods} == {"east", "west"}
    assert any(pod.rank for pod in pods)
    assert any(pod.attempt > 1 for pod in pods)
    assert any(event.get("reason") == "Reclaimed" for event in result.evidence.events)
    assert result.evidence.masked
    assert any(event.get("result") for event in result.evidence.events)
