"""Commands that go ahead of all launches, and are waited for if a worker is there to answer."""

from collections.abc import Mapping, Sequence
from typing import Any

from broker.errors import Unreachable
from broker.model.commands import Function
from broker.store.connection import Connection
from broker.store.contexts import read_contexts, require_context
from broker.submit.outbox import Outbox


class Operator:
    def __init__(self, connection: Connection, outbox: Outbox, timeout: float) -> None:
        self._connection = connection
        self._outbox = outbox
        self._timeout = timeout

    async def urge(self, function: Function, bodies: Sequence[Mapping[str, Any]]) -> bool:
        """False if the commands still wait for a worker. A refusal is raised."""
        tickets = [await self._outbox.send(function, body) for body in bodies]
        contexts = await read_contexts(self._connection)
        if not any(context.lease or context.trouble for context in contexts.values()):
            return False
        for ticket in tickets:
            if await self._outbox.reply(ticket, self._timeout) is None:
                return False
        return True

    async def change_context(self, function: Function, name: str, **more: bool) -> None:
        require_context(name, await read_contexts(self._connection))
        if not await self.urge(function, [{"context": name, **more}]):
            raise Unreachable(
                "No worker answered. The request waits, and the first to start obeys it."
            )
