"""An attempt can come to stop before all of its ranks exist."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

from workers.attempts.runner import AttemptRunner
from workers.config.context import ContextSettings
from workers.ledger.attempts import PlacementRecord
from workers.outcomes.outcome import Outcome
from workers.outcomes.pod_status import LOST, PodView


def gang_of_two(delete):
    deps = SimpleNamespace(
        config=SimpleNamespace(context="east", install="broker", settings=ContextSettings()),
        cache=SimpleNamespace(pods={}, node_state=lambda _: "ready"),
        ledger=SimpleNamespace(decide=AsyncMock()),
        calls=SimpleNamespace(delete=delete),
        log_saver=Mock(before_deleting=AsyncMock()),
    )
    job = SimpleNamespace(
        id="id",
        attempts=lambda: [{"placed_at": 0.0}],
        about={"owner": "ada", "name": "gang"},
        plan={"line": "line"},
        fields={
            "attempt": "1",
            "placement": PlacementRecord(0, ["a", "b"], [None, None]).as_json(),
        },
    )
    return AttemptRunner(deps, job, (), inherited=False)


async def test_a_rank_that_turns_up_late_is_stopped_too():
    deleted = []

    async def delete(pod):
        deleted.append(pod)
        if pod is first:
            attempt.see(late)
        attempt.see(replace(pod, deleting=True, outcome=LOST))

    attempt = gang_of_two(delete)
    first, late = (
        PodView(name, name, "id", 1, "a", False, True, "preparing") for name in attempt.names
    )
    attempt.see(first)

    async with asyncio.timeout(5):
        await attempt._stop(LOST)

    assert deleted == [first, late]


async def test_a_gang_that_lacks_a_rank_has_not_succeeded():
    attempt, cancelled = gang_of_two(AsyncMock()), Outcome("cancelled")
    done = PodView(attempt.names[0], "uid", "id", 1, "a", False, True, "ended", scripted=True)
    attempt.see(replace(done, outcome=Outcome("succeeded")))
    assert await attempt._stop(cancelled) == cancelled
