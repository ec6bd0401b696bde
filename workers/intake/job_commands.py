"""The shared queue's handlers for jobs."""

import structlog

from broker.errors import BrokerError, KeyConflict, NotFound, Refused
from broker.model.batches import Batch, Entry
from broker.model.commands import Command, JobIds, Launch, Reprioritize
from broker.model.job import JobSpec
from workers.config.settings import Settings
from workers.intake.arq_queue import entry_of
from workers.intake.dispatch import Dispatcher, Handler, Reply, body_of
from workers.intake.hook import Hook
from workers.ledger.command_log import CommandLog
from workers.ledger.jobs import Arrival, Change, JobLedger
from workers.ledger.scripts import Scripts

_log = structlog.get_logger()


class JobCommands:
    def __init__(self, scripts: Scripts, settings: Settings) -> None:
        self.handlers: dict[str, Handler] = {
            "launch": self._launch,
            "cancel": self._cancel,
            "reprioritize": self._reprioritize,
            "requeue": self._requeue,
        }
        self._ledger = JobLedger(scripts)
        self._settings = settings
        self._hook = Hook(name) if (name := settings.policy.hook) else None
        self._launches = Dispatcher(CommandLog(scripts), {"launch": self._launch}, settings.owners)

    async def _launch(self, command: Command) -> Reply:
        entries = list(Batch(command.owner, command.id).unpack(body_of(command, Launch)))
        changed = Batch(command.owner)
        arrivals = [self._arrival(entry, changed) for entry in entries]
        max_queued = self._settings.owner(command.owner).max_queued
        conflicts = set(await self._ledger.admit(command, arrivals, max_queued))
        _log.debug("admitted", owner=command.owner, jobs=len(entries) - len(conflicts))
        if conflicts:
            keys = list(dict.fromkeys(repr(each.key) for each in entries if each.id in conflicts))
            raise KeyConflict(
                f"left out {len(conflicts)} of {len(entries)} jobs, whose keys belong to other "
                f"specs: {', '.join(keys[:5])}"
            )
        return None

    def _arrival(self, entry: Entry, changed: Batch) -> Arrival:
        """The id and the digest stay those of what was sent, so that a resend is recognised."""
        if self._hook is None:
            return Arrival(entry, entry.digest())
        spec = JobSpec.model_validate(entry.as_dict())
        try:
            allowed = changed.add(self._hook.apply(spec, changed.owner))
        except BrokerError as refusal:
            return Arrival(entry, entry.digest(), ("PolicyRefused", str(refusal)))
        allowed.id, allowed.after_ids = entry.id, entry.after_ids
        return Arrival(allowed, entry.digest())

    async def _cancel(self, command: Command) -> Reply:
        return await self._change("jobs_cancel", command, body_of(command, JobIds).ids)

    async def _reprioritize(self, command: Command) -> Reply:
        body = body_of(command, Reprioritize)
        return await self._change("jobs_reprioritize", command, body.ids, body.priority)

    async def _requeue(self, command: Command) -> Reply:
        return await self._change("attempt_abandon", command, body_of(command, JobIds).ids)

    async def _change(
        self, change: Change, command: Command, ids: list[str], priority: int = 0
    ) -> Reply:
        await self._admit_out_of_turn(ids)
        admin = self._settings.owner(command.owner).admin
        missing, foreign = await self._ledger.change(
            change, command.owner, ids, admin=admin, priority=priority
        )
        if foreign:
            raise Refused(f"Job {foreign[0]} does not belong to {command.owner}.")
        if missing:
            raise NotFound(f"Job {', '.join(missing[:5])} not found.")
        return {}

    async def _admit_out_of_turn(self, ids: list[str]) -> None:
        """An urgent command overtakes launches. Nothing is claimed while it is on the queue."""
        for payload in await self._ledger.launches_of(ids):
            if (entry := entry_of(payload)).function == "launch":
                await self._launches.take(entry)
