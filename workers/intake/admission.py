"""Admission: turning a `launch` command into queued or rejected jobs."""

from broker.errors import BrokerError, KeyConflict
from broker.model.batches import Batch, BatchJob
from broker.model.commands import Command, Launch
from broker.model.job import JobSpec
from broker.model.reasons import Reason
from workers.config.live import LiveSettings
from workers.intake.bodies import body_with_jobs
from workers.intake.dispatch import Handler, Reply
from workers.intake.hook import Hook
from workers.ledger.jobs import Arrival, JobLedger
from workers.ledger.signers import log_change
from workers.time_slices import take_turn


class Admission:
    """Handles `launch`: validates its jobs, applies the policy hook, and records them."""

    def __init__(self, ledger: JobLedger, settings: LiveSettings) -> None:
        self.handlers: dict[str, Handler] = {"launch": self._admit}
        self._ledger = ledger
        self._settings = settings
        self._hook = Hook(name) if (name := settings.current.policy.hook) else None

    async def _admit(self, command: Command) -> Reply:
        launch = await body_with_jobs(command, Launch)
        entries, arrivals, hook_output = [], [], Batch(command.owner)
        last = None
        for entry in Batch(command.owner, command.id).unpack_in_steps(launch):
            # A job that only names a shared spec takes microseconds, unless the hook sees it.
            if self._hook or not (entry and entry.shared is last) or len(entries) % 50 == 0:
                await take_turn(command.owner)
            last = entry and entry.shared
            if entry:
                entries.append(entry)
                arrivals.append(self._arrival(entry, hook_output))
        max_queued = self._settings.current.owner(command.owner).max_queued
        conflicts = set(await self._ledger.admit(command, arrivals, max_queued))
        log_change("launch", command, [each.id for each in entries if each.id not in conflicts])
        if conflicts:
            keys = list(dict.fromkeys(repr(each.key) for each in entries if each.id in conflicts))
            raise KeyConflict(
                f"left out {len(conflicts)} of {len(entries)} jobs, whose keys belong to other "
                f"specs: {', '.join(keys[:5])}"
            )
        return None

    def _arrival(self, entry: BatchJob, hook_output: Batch) -> Arrival:
        """Applies the policy hook. The id and digest stay, so that a resend is recognised."""
        if self._hook is None:
            return Arrival(entry, entry.digest())
        spec = JobSpec.model_validate(entry.as_dict())
        try:
            allowed = hook_output.add(self._hook.apply(spec, hook_output.owner))
        except BrokerError as refusal:
            return Arrival(entry, entry.digest(), (Reason.POLICY_REFUSED, str(refusal)))
        allowed.id, allowed.after_ids = entry.id, entry.after_ids
        return Arrival(allowed, entry.digest())
