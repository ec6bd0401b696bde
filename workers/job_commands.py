"""The handlers of the shared queue."""

import structlog

from broker.errors import BrokerError, KeyConflict, NotFound, Refused
from broker.model.batches import Batch, Entry
from broker.model.commands import Cancel, Command, Launch
from broker.model.job import JobSpec
from workers.hook import Hook
from workers.intake import Intake, Reply, body_of
from workers.ledger.commands import Arrival, CommandLedger
from workers.queue import delivery_of
from workers.settings import Settings

_log = structlog.get_logger()


class JobCommands:
    def __init__(self, ledger: CommandLedger, settings: Settings | None = None) -> None:
        self._ledger = ledger
        self._settings = settings or Settings()
        self._hook = Hook(name) if (name := self._settings.policy.hook) else None
        handlers = {"launch": self._launch, "cancel": self._cancel}
        self.intake = Intake(ledger, handlers, self._settings.owners)
        self._launches = Intake(ledger, {"launch": self._launch}, self._settings.owners)

    async def _launch(self, command: Command) -> Reply:
        entries = list(Batch(command.owner, command.id).unpack(body_of(command, Launch)))
        changed = Batch(command.owner)
        arrivals = [self._arrival(entry, changed) for entry in entries]
        conflicts = set(await self._ledger.admit(command, arrivals))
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
        allowed.id = entry.id
        return Arrival(allowed, entry.digest())

    async def _cancel(self, command: Command) -> Reply:
        ids = body_of(command, Cancel).ids
        await self._admit_out_of_turn(ids)
        admin = self._settings.owner(command.owner).admin
        missing, foreign = await self._ledger.cancel(command.owner, ids, admin=admin)
        if foreign:
            raise Refused(f"Job {foreign[0]} does not belong to {command.owner}.")
        if missing:
            raise NotFound(f"Job {', '.join(missing[:5])} not found.")
        return {}

    async def _admit_out_of_turn(self, ids: list[str]) -> None:
        """An urgent command overtakes launches. Nothing is claimed while it is on the queue."""
        for payload in await self._ledger.launches_of(ids):
            if (delivery := delivery_of(payload)).function == "launch":
                await self._launches.take(delivery)
