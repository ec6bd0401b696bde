"""The work that belongs to no context. Every worker does it, so it goes on while any one lives."""

import asyncio
from contextlib import suppress
from typing import NoReturn

from redis.asyncio import Redis

from broker.store.address import Address
from workers.artifacts.bucket import bucket_of
from workers.artifacts.errors import ArtifactError
from workers.intake.arq_queue import QueueWorker
from workers.intake.shared_queue import shared_dispatcher
from workers.ledger.artifacts import ArtifactLedger
from workers.ledger.scripts import Scripts
from workers.runtime.rules_sync import RulesSync
from workers.wakeups import Topic, WakeupListener

# In case a wake-up message is lost.
_MAX_PAUSE = 5.0
_BETWEEN_TRIMS = 0.02


class SharedTasks:
    """Serves the shared queue, runs timers and trims. Each of `tasks` runs until Redis fails."""

    def __init__(
        self, address: Address, redis: Redis, rules: RulesSync, wakeups: WakeupListener
    ) -> None:
        self.tasks = (
            self._follow_rules,
            self._serve_queue,
            self._run_timers,
            self._trim,
            self._delete_from_bucket,
        )
        self._bucket = bucket_of(rules.live.current.artifacts)
        self._address = address
        self._scripts = Scripts(redis, address.prefix)
        self._dispatcher = shared_dispatcher(self._scripts, rules.live)
        self._retention = rules.live.current.retention
        self._rules = rules
        self._wakeups = wakeups

    async def _follow_rules(self) -> NoReturn:
        await self._rules.follow(self._wakeups.of(Topic.RULES))

    async def _serve_queue(self) -> NoReturn:
        await self._rules.refresh()
        queue, dispatch = self._scripts.keys.commands, self._dispatcher.dispatch
        wakeup = self._wakeups.of_queue(queue)
        await QueueWorker(self._address, queue, wakeup, dispatch, self._acts_for_others).run()

    def _acts_for_others(self, owner: str) -> bool:
        return self._rules.live.current.acts_for_others(owner)

    async def _run_timers(self) -> NoReturn:
        """Backoffs, queue timeouts and dependencies. Their timers are in Redis."""
        while True:
            seconds = await self._scripts.run("timers_run")
            if seconds != "0":
                pause = min(float(seconds or _MAX_PAUSE), _MAX_PAUSE)
                await self._wakeups.of(Topic.TIMERS).wait(pause)

    async def _trim(self) -> NoReturn:
        """In steps too small to hold anything up."""
        retention = self._retention
        while True:
            more = await self._scripts.run(
                "retention_trim", **retention.model_dump(), commands=retention.commands
            )
            await asyncio.sleep(_BETWEEN_TRIMS if more else retention.interval)

    async def _delete_from_bucket(self) -> NoReturn:
        """What retention has dropped. A bucket that fails is asked again later."""
        ledger = ArtifactLedger(self._scripts)
        while True:
            with suppress(ArtifactError):
                while self._bucket and (dropped := await ledger.deletions()):
                    await self._bucket.delete(dropped)
                    await ledger.deleted(dropped)
            await asyncio.sleep(self._retention.interval)
