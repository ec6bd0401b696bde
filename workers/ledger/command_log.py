"""What the ledger keeps of commands: which are done, and what was answered."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from broker.model.commands import Command
from broker.model.signing import Route
from workers.ledger.scripts import Scripts, as_json


class DedupStatus(NamedTuple):
    """Whether a command has been handled before, as far as the ledger remembers."""

    handled: bool
    forgotten: float | None
    """The time up to which the record of handled commands has been trimmed."""
    now: int


def dedup_key(command: Command) -> str:
    return f"{command.id}:{command.owner}"


class CommandLog:
    """Records each command's end. A `reply_id` is where its sender looks for the answer."""

    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts
        self._keys = scripts.keys

    def route(self, function: str) -> Route:
        """A context's queue is served under its lease, and the shared one under none."""
        return Route(self._keys.prefix, self._scripts.context, function)

    async def dedup_status(self, command: Command) -> DedupStatus:
        handled, forgotten, now = await self._scripts.run(
            "command_status", command=dedup_key(command)
        )
        return DedupStatus(bool(handled), float(forgotten) if forgotten else None, int(now))

    async def finish(
        self, command: Command, reply_id: str, reply: Mapping[str, Any] | None
    ) -> None:
        await self._scripts.run(
            "command_finish",
            command=dedup_key(command),
            time=command.time,
            reply_id=reply_id,
            reply=None if reply is None else as_json(reply),
        )

    async def refuse(
        self,
        command: Command,
        reply_id: str,
        reason: str,
        message: str,
        *,
        genuine: bool = True,
        set_aside: bool = False,
    ) -> None:
        """One that is not `genuine` leaves its id free, since its owner may not have sent it."""
        await self._scripts.run(
            "command_finish",
            command=dedup_key(command) if genuine else None,
            time=command.time,
            reply_id=reply_id,
            reply=as_json({"refused": message, "reason": reason}),
            refusal=_refusal(command, reason, message),
            set_aside=command.model_dump_json() if set_aside else None,
        )

    async def refuse_unreadable(self, reason: str, message: str) -> None:
        await self._scripts.run("command_finish", refusal=_refusal(None, reason, message))


def _refusal(command: Command | None, reason: str, message: str) -> str:
    about = {"command_id": command and command.id, "owner": command and command.owner}
    return as_json(about | {"reason": reason, "message": message})
