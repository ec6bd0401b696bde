"""Sending secrets to the contexts, sealed for each."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Literal

from broker.errors import NotFound, Refused, Unreachable
from broker.model.problems import suggestion
from broker.model.records import SecretDelivery
from broker.model.sealing import Address, seal
from broker.model.secrets import check_secret
from broker.store.connection import Connection
from broker.store.contexts import ContextRecord, read_contexts
from broker.store.outbox import Outbox


class SecretSender:
    def __init__(self, connection: Connection, outbox: Outbox, owner: str, timeout: float) -> None:
        self._connection = connection
        self._outbox = outbox
        self._owner = owner
        self._timeout = timeout

    async def put(
        self, name: str, kind: str, values: Mapping[str, bytes], contexts: Sequence[str] | None
    ) -> list[SecretDelivery]:
        check_secret(name, kind, values)
        targets = await self._targets(contexts)
        revision = await self._revision()

        async def deliver(context: ContextRecord) -> SecretDelivery:
            if context.public_key is None:
                message = f"no worker has reached this cluster yet: {context.message}"
                return SecretDelivery(
                    name=name, context=context.name, status="refused", message=message
                )
            address = Address(self._owner, name, kind, context.name, revision)
            sealed = seal(values, address, context.public_key)
            body = {"name": name, "kind": kind, "revision": revision, "sealed": sealed}
            command_id = await self._outbox.send("secret_put", body, context.name)
            return await self._outcome(name, context, command_id, "stored")

        return list(await asyncio.gather(*map(deliver, targets)))

    async def _targets(self, names: Sequence[str] | None) -> list[ContextRecord]:
        known = await read_contexts(self._connection)
        if not any(context.public_key for context in known.values()):
            raise Unreachable(
                "No worker has reached a cluster yet, so there is no key to seal a secret with. "
                "Start `broker worker` first."
            )
        for name in names or ():
            if name not in known:
                raise NotFound(f"There is no context {name!r}{suggestion(name, known) or '.'}")
        return [known[name] for name in dict.fromkeys(names or known)]

    async def _revision(self) -> int:
        seconds, microseconds = await self._connection.one("TIME")
        return int(seconds) * 1_000_000 + int(microseconds)

    async def _outcome(
        self, name: str, context: ContextRecord, command_id: str, done: Literal["stored", "deleted"]
    ) -> SecretDelivery:
        place = {"name": name, "context": context.name}
        try:
            reply = await self._outbox.reply(command_id, self._timeout if context.ready else 0)
        except Refused as refusal:
            return SecretDelivery(**place, status="refused", message=str(refusal))
        if reply is None:
            why = "its worker has not answered yet" if context.ready else context.message
            return SecretDelivery(**place, status="pending", message=why)
        return SecretDelivery(**place, status=done)
