"""The handlers of the commands that change jobs."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from broker.model.commands import Command, JobIds, Limit, Reprioritize
from workers.config.live import LiveSettings
from workers.intake.bodies import body_of
from workers.intake.dispatch import Handler, Reply
from workers.intake.entries import QueueEntry, entry_of
from workers.ledger.jobs import JobLedger, JobsRequest
from workers.ledger.signers import log_change


class JobCommands:
    """Changes jobs on request. `dispatch` carries out a launch that such a request overtakes."""

    def __init__(
        self,
        ledger: JobLedger,
        settings: LiveSettings,
        dispatch: Callable[[QueueEntry], Awaitable[None]],
    ) -> None:
        self.handlers: dict[str, Handler] = {
            "cancel": self._cancel,
            "reprioritize": self._reprioritize,
            "requeue": self._requeue,
            "hold": partial(self._hold, "hold"),
            "release": partial(self._hold, "release"),
            "limit": self._limit,
        }
        self._ledger = ledger
        self._settings = settings
        self._dispatch = dispatch

    async def _cancel(self, command: Command) -> Reply:
        ids = body_of(command, JobIds).ids
        await self._ledger.cancel(await self._request("cancel", command, ids))
        return {}

    async def _reprioritize(self, command: Command) -> Reply:
        body = body_of(command, Reprioritize)
        request = await self._request("reprioritize", command, body.ids)
        await self._ledger.reprioritize(request, body.priority)
        return {}

    async def _requeue(self, command: Command) -> Reply:
        ids = body_of(command, JobIds).ids
        await self._ledger.abandon(await self._request("requeue", command, ids))
        return {}

    async def _hold(self, action: str, command: Command) -> Reply:
        request = await self._request(action, command, body_of(command, JobIds).ids)
        await self._ledger.hold(request, release=action == "release")
        return {}

    async def _limit(self, command: Command) -> Reply:
        body = body_of(command, Limit)
        await self._ledger.set_cap(command.owner, body.group, body.max_parallel)
        log_change("limit", command, group=body.group, max_parallel=body.max_parallel)
        return {}

    async def _request(self, action: str, command: Command, ids: Sequence[str]) -> JobsRequest:
        """An urgent command overtakes launches, so the jobs that it names are admitted first.

        Only one who may act for another owner can bring forward that owner's launch.
        """
        owner = command.owner
        may_act_for = partial(self._settings.current.may_act_for, owner)
        foreign: set[str] = set()
        async for payload, carried in self._ledger.launches_of(ids):
            match entry := entry_of(payload):
                case QueueEntry("launch", {"owner": str(sender)}) if may_act_for(sender):
                    await self._dispatch(entry)
                case QueueEntry("launch"):
                    foreign.update(carried)
        return JobsRequest(owner, ids, may_act_for, foreign, partial(log_change, action, command))
