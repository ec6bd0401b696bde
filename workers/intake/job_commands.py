"""The handlers of `cancel`, `reprioritize` and `requeue`."""

from collections.abc import Awaitable, Callable, Sequence

from broker.model.commands import Command, JobIds, Reprioritize
from workers.config.settings import Settings
from workers.intake.arq_queue import QueueEntry, entry_of
from workers.intake.bodies import body_of
from workers.intake.dispatch import Handler, Reply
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
        """An urgent command overtakes launches, so the jobs that it names are admitted first.

        Only an admin can bring forward another owner's launch.
        """
        owner, admin = command.owner, self._settings.is_admin(command.owner)
        foreign: set[str] = set()
        async for payload, carried in self._ledger.launches_of(ids):
            match entry := entry_of(payload):
                case QueueEntry("launch", {"owner": sender}) if admin or sender == owner:
                    await self._dispatch(entry)
                case QueueEntry("launch"):
                    foreign.update(carried)
        return JobsRequest(owner, admin, ids, foreign)
