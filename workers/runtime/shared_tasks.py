"""The work that belongs to no context. Every worker does it, so it goes on while any one lives."""

import asyncio
from typing import NoReturn

from redis.asyncio import Redis

from broker.store.address import Address
from workers.config.settings import Settings
from workers.intake.arq_queue import QueueWorker
from workers.intake.context_commands import ContextCommands
from workers.intake.dispatch import Dispatcher
from workers.intake.job_commands import JobCommands
from workers.intake.upload_commands import UploadCommands
from workers.ledger.command_log import CommandLog
from workers.ledger.contexts import OperationsLedger
from workers.ledger.scripts import Scripts
from workers.ledger.uploads import UploadLedger
from workers.wakeups import WakeupListener

# In case a wake-up message is lost.
_MAX_PAUSE = 5.0
_BETWEEN_TRIMS = 0.02


def shared_dispatcher(scripts: Scripts, settings: Settings) -> Dispatcher:
    handlers = {
        **JobCommands(scripts, settings).handlers,
        **ContextCommands(OperationsLedger(scripts), settings).handlers,
        **UploadCommands(UploadLedger(scripts), settings).handlers,
    }
    return Dispatcher(CommandLog(scripts), handlers, settings.owners)


class SharedTasks:
    """Each of `duties` runs until Redis fails it."""

    def __init__(
        self, address: Address, redis: Redis, settings: Settings, wakeups: WakeupListener
    ) -> None:
        self.duties = (self._take_commands, self._keep_time, self._trim)
        self._address = address
        self._scripts = Scripts(redis, address.prefix)
        self._intake = shared_dispatcher(self._scripts, settings)
        self._retention = settings.retention
        self._wakeups = wakeups

    async def _take_commands(self) -> NoReturn:
        queue = self._scripts.keys.commands
        await QueueWorker(self._address, queue, self._wakeups[queue], self._intake.take).run()

    async def _keep_time(self) -> NoReturn:
        """Backoffs, queue timeouts and dependencies. Their timers are in Redis."""
        while True:
            seconds = await self._scripts.run("timers_run")
            if seconds != "0":
                pause = min(float(seconds or _MAX_PAUSE), _MAX_PAUSE)
                await self._wakeups["timers"].wait(pause)

    async def _trim(self) -> NoReturn:
        """In steps too small to hold anything up."""
        retention = self._retention
        while True:
            more = await self._scripts.run(
                "retention_trim", **retention.model_dump(), commands=retention.commands
            )
            await asyncio.sleep(_BETWEEN_TRIMS if more else retention.interval)
