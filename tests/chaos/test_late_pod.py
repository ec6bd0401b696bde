"""A create that was in doubt can add a rank to an attempt that is already stopping."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import AsyncMock

from workers.attempts.attempt import Attempt
from workers.ledger.attempts import Placement
from workers.pods.status import LOST, PodView
from workers.settings import ContextSettings


async def test_a_rank_that_turns_up_late_is_stopped_too():
    deleted = []

    async def delete(pod):
        deleted.append(pod)
        if pod is first:
            attempt.see(late)
        attempt.see(replace(pod, deleting=True, outcome=LOST))

    bench = SimpleNamespace(
        site=SimpleNamespace(install="broker", settings=ContextSettings()),
        picture=SimpleNamespace(pods={}, node_state=lambda _: "ready"),
        ledger=SimpleNamespace(decide=AsyncMock()),
        calls=SimpleNamespace(delete=delete),
    )
    job = SimpleNamespace(
        id="id",
        about={"owner": "ada", "name": "gang"},
        plan={"line": "line"},
        fields={"attempt": "1", "placement": Placement(0, ["a", "b"], [None, None]).as_json()},
    )
    attempt = Attempt(bench, job, (), inherited=False)
    first, late = (
        PodView(name, name, "id", 1, "a", False, True, "preparing") for name in attempt.names
    )
    attempt.see(first)

    async with asyncio.timeout(5):
        await attempt._stop(LOST)

    assert deleted == [first, late]
