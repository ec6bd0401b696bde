"""The watch goes on reporting pods while a leader's session ends."""

import asyncio
from unittest.mock import Mock

import pytest

from workers.attempts.cleanup import PodCleaner
from workers.ledger.scripts import LeaseLost
from workers.outcomes.pod_status import PodView


async def test_a_pod_found_as_the_session_ends_does_not_take_the_worker_down():
    async def lose_the_lease():
        raise LeaseLost

    with pytest.raises(ExceptionGroup) as ended:
        async with asyncio.TaskGroup() as tasks:
            sweeper = PodCleaner(Mock(), None, tasks)
            tasks.create_task(lose_the_lease())
            try:
                await asyncio.Event().wait()
            finally:
                sweeper.on_stray_pod(PodView("pod", "uid", "id", 1, None, False, True, "new"))

    assert [type(each) for each in ended.value.exceptions] == [LeaseLost]
