"""What the ledger keeps against forged and replayed commands."""

import asyncio
from collections.abc import Mapping
from typing import Any

from broker.model.commands import Command
from broker.model.signing import Route
from workers.ledger.commands import CommandLedger, _mark
from workers.ledger.scripts import as_json


class Receipts:
    def __init__(self, ledger: CommandLedger) -> None:
        self._scripts = ledger._scripts
        self._keys = self._scripts.keys

    def route(self, function: str) -> Route:
        """A context's queue is served under its lease, and the shared one under none."""
        return Route(self._keys.prefix, self._scripts.context, function)

    async def horizon(self) -> tuple[float | None, int]:
        """The time up to which `handled` has been trimmed, and the time now."""
        forgotten, (now, _) = await asyncio.gather(
            self._scripts.read("HGET", self._keys.meta, "forgotten"), self._scripts.read("TIME")
        )
        return None if forgotten is None else float(forgotten), int(now)

    async def outlast(self, command: Command) -> None:
        """Trimmed before its own time, a command from a fast clock could be replayed."""
        await self._scripts.read(
            "ZADD", self._keys.handled, "XX", "GT", command.time, _mark(command)
        )

    async def answer(self, ticket: str, reply: Mapping[str, Any]) -> None:
        await self._scripts.run("finish", id=ticket, reply=as_json(reply))

    async def turn_away(self, command: Command, ticket: str, reason: str, message: str) -> None:
        """Refuses a command and leaves its id free, because its owner may not have sent it."""
        refusal = {"reason": reason, "message": message}
        await self._scripts.run(
            "finish",
            id=ticket,
            reply=as_json({"refused": message, "reason": reason}),
            refusal=as_json({"command_id": command.id, "owner": command.owner} | refusal),
        )
