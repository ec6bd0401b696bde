"""The handlers of `cancel`, `reprioritize` and `requeue`."""

from collections.abc import Awaitable, Callable, Sequence

from broker.model.commands import Command, JobIds, Reprioritize
from workers.config.settings import Settings
from workers.intake.arq_queue import QueueEntry, entry_of
from workers.intake.dispatch import Handler, Reply, body_of
from workers.ledger.jobs import JobLedger, JobsRequest


class JobCommands:
    """Changes jobs on request. `dispatch` carries out a launch that such a request overtakes."""

    def __init__(
        self,
        ledger: JobLedger,
        settings: Settings,
        dispatch: Callable[[QueueEntry], Awaitable[None]],
    ) -> None:
        self.handlers: dict[str, Handler] = {
            "cancel": self._cancel,
            "reprioritize": self._reprioritize,
            "requeue": self._requeue,
        }
        self._ledger = ledger
        self._settings = settings
        self._dispatch = dispatch

    async def _cancel(self, command: Command) -> Reply:
        await self._ledger.cancel(await self._request(command, body_of(command, JobIds).ids))
        return {}

    async def _reprioritize(self, command: Command) -> Reply:
        body = body_of(command, Reprioritize)
        await self._ledger.reprioritize(await self._request(command, body.ids), body.priority)
        return {}

    async def _requeue(self, command: Command) -> Reply:
        await self._ledger.abandon(await self._request(command, body_of(command, JobIds).ids))
        return {}

    async def _request(self, command: Command, ids: Sequence[str]) -> JobsRequest:
        """An urgent command overtakes launches, so the jobs that it names are admitted first."""
        for payload in await self._ledger.launches_of(ids):
            if (entry := entry_of(payload)).function == "launch":
                await self._dispatch(entry)
        return JobsRequest(command.owner, self._settings.owner(command.owner).admin, ids)
