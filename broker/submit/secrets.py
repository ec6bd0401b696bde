"""Sends secrets to the contexts, sealed for each, and lists the secrets that they have."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

from broker.errors import InvalidInput, NotFound, Refused, Unreachable
from broker.model.records import Secret, SecretDelivery
from broker.model.sealing import SecretBinding, seal
from broker.model.secrets import (
    check_name,
    content_of,
    is_launch_secret,
    kind_of,
    launch_secret_name,
)
from broker.store.connection import Connection
from broker.store.contexts import ContextRecord, read_contexts, require_context
from broker.store.secret_refs import SecretRef, read_secret_refs
from broker.submit.outbox import Outbox


class SecretSender:
    """Creates, lists and deletes one owner's secrets."""

    def __init__(self, connection: Connection, outbox: Outbox, owner: str, timeout: float) -> None:
        self._connection = connection
        self._outbox = outbox
        self._owner = owner
        self._timeout = timeout

    async def stored(self, owner: str | None) -> list[Secret]:
        return await read_secrets(self._connection, owner)

    async def put(
        self, name: str, kind: str, values: Mapping[str, bytes], contexts: Sequence[str] | None
    ) -> list[SecretDelivery]:
        check_name(name)
        kind = kind_of(kind)
        values = content_of(f"secret {name}", kind, values)
        targets = await self._targets(contexts)
        revision = await self._revision()

        async def deliver(context: ContextRecord) -> SecretDelivery:
            if context.public_key is None:
                message = f"no worker has reached this cluster yet: {context.message}"
                return SecretDelivery(
                    name=name, context=context.name, status="refused", message=message
                )
            body = self._sealed_body(
                SecretBinding(self._owner, name, kind, context.name, revision),
                values,
                context.public_key,
            )
            reply_id = await self._outbox.send("secret_put", body, context.name)
            return (await self._outcome(name, context, reply_id, "stored"))[0]

        return list(await asyncio.gather(*map(deliver, targets)))

    async def delete(self, name: str) -> list[SecretDelivery]:
        """Every context is told, since the secret may still be on its way to one."""
        check_name(name)
        contexts = (await read_contexts(self._connection)).values()
        body = {"name": name, "revision": await self._revision()}

        async def deliver(context: ContextRecord) -> tuple[SecretDelivery, dict[str, Any]]:
            reply_id = await self._outbox.send("secret_delete", body, context.name)
            return await self._outcome(name, context, reply_id, "deleted")

        outcomes = await asyncio.gather(*(deliver(each) for each in contexts if each.public_key))
        deliveries = [each for each, reply in outcomes if reply.get("existed", True)]
        if not deliveries:
            raise NotFound(f"{self._owner} has no secret of that name. See `broker secret list`.")
        return deliveries

    async def keys_of(self, names: Collection[str]) -> dict[str, str]:
        """The public keys of the named contexts, or of all contexts if none is named."""
        keys = {
            context.name: context.public_key
            for context in await self._targets(None)
            if context.public_key and (not names or context.name in names)
        }
        if not keys:
            raise Unreachable(
                f"No worker has reached {', '.join(sorted(names))} yet, so there is no key to "
                "encrypt the job's secrets with. Nothing was sent."
            )
        return keys

    async def put_for_launch(
        self, command_id: str, jobs: list[str], values: Mapping[str, bytes], keys: Mapping[str, str]
    ) -> None:
        """It does not wait for workers: a job is placed only once its values are there."""
        name, revision = launch_secret_name(command_id), await self._revision()
        for context, key in keys.items():
            body = self._sealed_body(
                SecretBinding(self._owner, name, "env", context, revision), values, key
            )
            await self._outbox.send("secret_put", body | {"jobs": jobs}, context)

    @staticmethod
    def _sealed_body(
        binding: SecretBinding, values: Mapping[str, bytes], key: str
    ) -> dict[str, Any]:
        body = {"name": binding.name, "kind": binding.kind, "revision": binding.revision}
        return body | {"sealed": seal(values, binding, key)}

    async def _targets(self, names: Sequence[str] | None) -> list[ContextRecord]:
        if names is not None and not names:
            raise InvalidInput("contexts: is empty. Leave it out to mean every context.")
        names = [names] if isinstance(names, str) else names
        known = await read_contexts(self._connection)
        if not any(context.public_key for context in known.values()):
            raise Unreachable(
                "No worker has reached a cluster yet, so there is no key to encrypt a secret "
                "with. Start `broker worker` first."
            )
        return [require_context(name, known) for name in dict.fromkeys(names or known)]

    async def _revision(self) -> int:
        seconds, microseconds = await self._connection.one("TIME")
        return int(seconds) * 1_000_000 + int(microseconds)

    async def _outcome(
        self, name: str, context: ContextRecord, reply_id: str, done: Literal["stored", "deleted"]
    ) -> tuple[SecretDelivery, dict[str, Any]]:
        fields = {"name": name, "context": context.name}
        try:
            reply = await self._outbox.reply(reply_id, self._timeout if context.ready else 0)
        except Refused as error:
            return SecretDelivery(**fields, status="refused", message=str(error)), {}
        if reply is None:
            why = "its worker has not answered yet" if context.ready else context.message
            return SecretDelivery(**fields, status="pending", message=why), {}
        return SecretDelivery(**fields, status=done), reply


async def read_secrets(connection: Connection, owner: str | None) -> list[Secret]:
    """With no `owner`, everyone's. Kind and keys are those of the latest revision."""
    keys = connection.keys
    owners = [owner] if owner else sorted(await connection.one("SMEMBERS", keys.owners))
    hashes = await connection.many(("HGETALL", keys.secrets(each)) for each in owners)
    secrets = []
    for secret_owner, fields in zip(owners, hashes, strict=True):
        by_name: dict[str, list[SecretRef]] = {}
        for each in read_secret_refs(fields):
            if not (each.deleted or is_launch_secret(each.name)):
                by_name.setdefault(each.name, []).append(each)
        for name, copies in sorted(by_name.items()):
            latest = max(copies, key=lambda each: each.revision)
            contexts = [each.context for each in copies]
            secrets.append(
                Secret(
                    name=name,
                    kind=latest.kind,
                    owner=secret_owner,
                    keys=list(latest.keys),
                    contexts=contexts,
                )
            )
    return secrets
