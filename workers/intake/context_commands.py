"""The shared queue's handlers for contexts, whose own workers may be gone."""

from broker.errors import NotFound, Refused
from broker.model.commands import Command, ContextChange, Drain
from workers.config.live import LiveSettings
from workers.intake.bodies import body_of
from workers.intake.dispatch import Handler, Reply
from workers.ledger.contexts import ContextOperations
from workers.ledger.signers import log_change


class ContextCommands:
    """Handles `drain`, `resume` and `forget`."""

    def __init__(self, ledger: ContextOperations, settings: LiveSettings) -> None:
        self.handlers: dict[str, Handler] = {
            "drain": self._drain,
            "resume": self._resume,
            "forget": self._forget,
        }
        self._ledger = ledger
        self._settings = settings

    async def _drain(self, command: Command) -> Reply:
        body = body_of(command, Drain)
        await self._set_drained(command.owner, body.context, True)
        log_change("drain", command, name=body.context, requeue=body.requeue)
        if body.requeue:
            await self._ledger.requeue_jobs(command.owner, body.context)
        return {}

    async def _resume(self, command: Command) -> Reply:
        name = body_of(command, ContextChange).context
        await self._set_drained(command.owner, name, False)
        log_change("resume", command, name=name)
        return {}

    async def _forget(self, command: Command) -> Reply:
        name = body_of(command, ContextChange).context
        self._require_admin(command.owner)
        answer = await self._ledger.forget(command.owner, name)
        if answer == "unknown":
            raise NotFound(f"There is no context {name!r}.")
        if answer == "served":
            raise Refused(f"A worker is serving {name!r}. Stop it, or take {name!r} off its list.")
        if answer == "active":
            raise Refused(
                f"{name!r} still has active jobs. Give them up first, with `broker requeue "
                "--context NAME --owner OWNER`."
            )
        log_change("forget", command, name=name)
        return {}

    async def _set_drained(self, owner: str, name: str, drained: bool) -> None:
        self._require_admin(owner)
        if not await self._ledger.set_drained(owner, name, drained):
            raise NotFound(f"There is no context {name!r}.")

    def _require_admin(self, owner: str) -> None:
        if not self._settings.current.may_operate(owner):
            raise Refused(f"{owner} is not an admin in the worker config.")
