"""Sends commands to the workers, and reads their replies."""

import asyncio
import os
import time
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import orjson
from nacl.signing import SigningKey

from broker.errors import refusal
from broker.model.commands import Command, Function, new_command_id
from broker.model.signing import Route
from broker.model.versions import ACTOR_VERSION, FIRST_VERSION, version_of
from broker.store.connection import Connection
from broker.store.signing_key import KeyFile

_PUSH = Path(__file__).with_name("push.lua").read_text()


class Outbox:
    """Signs one owner's commands and pushes them onto the workers' queues."""

    def __init__(
        self, connection: Connection, owner: str, signing_key: str | os.PathLike[str] | None = None
    ) -> None:
        self.actor = self.owner = owner
        self._connection = connection
        self._keys = connection.keys
        self._key_file = KeyFile(signing_key)

    def acting_for(self, owner: str) -> Self:
        other = copy(self)
        other._key = self._key
        other.owner = owner
        return other

    async def launch(
        self,
        command_id: str,
        body: str,
        ids: Sequence[str],
        digests: Sequence[str],
        version: int = FIRST_VERSION,
    ) -> str:
        """Returns a letter for each job: new, known or conflict. A conflict sends nothing."""
        _, arguments = self._prepare("launch", command_id, body, None, "fair", version)
        return await self._run(arguments, ids, digests)

    async def check(self, command_id: str, ids: Sequence[str], digests: Sequence[str]) -> str:
        """What `launch` would answer."""
        _, arguments = self._prepare("launch", command_id, "", None, "check")
        return await self._run(arguments, ids, digests)

    async def send(
        self,
        function: Function,
        body: Mapping[str, Any],
        context: str | None = None,
        *,
        urgent: bool = True,
    ) -> str:
        """To the shared queue, or to one context's. Returns the id to pass to `reply`."""
        text = orjson.dumps(body).decode()
        mode: Literal["urgent", "fair"] = "urgent" if urgent else "fair"
        version = version_of(function)
        reply_id, arguments = self._prepare(
            function, new_command_id(), text, context, mode, version
        )
        await self._run(arguments, (), ())
        return reply_id

    async def reply(self, reply_id: str, timeout: float) -> dict[str, Any] | None:
        """None if it has not come in time. A refusal is raised."""
        deadline = time.monotonic() + timeout
        while True:
            left = min(deadline - time.monotonic(), self._connection.max_block_seconds)
            block = ("BLOCK", int(left * 1000)) if left > 0.001 else ()
            key = self._keys.reply(reply_id)
            if read := await self._connection.one("XREAD", *block, "STREAMS", key, "0"):
                reply: dict[str, Any] = orjson.loads(read[0][1][0][1]["reply"])
                if "refused" in reply:
                    raise refusal(reply.get("reason"), reply["refused"])
                return reply
            if not block:
                return None
            await asyncio.sleep(0)

    async def _run(self, arguments: list[Any], ids: Sequence[str], digests: Sequence[str]) -> str:
        arguments += [" ".join(ids), " ".join([digest or "-" for digest in digests])]
        return str(await self._connection.script(_PUSH, arguments))

    @cached_property
    def _key(self) -> SigningKey | None:
        """Read on first use, because a client that only reads needs none."""
        return self._key_file.read()

    def _prepare(
        self,
        function: Function,
        command_id: str,
        body: str,
        context: str | None,
        mode: Literal["urgent", "fair", "check"],
        version: int = FIRST_VERSION,
    ) -> tuple[str, list[Any]]:
        """The command's reply id, and the arguments of the script."""
        now = time.time()
        route = Route(self._keys.prefix, context or "", function)
        envelope: dict[str, Any] = {"version": version, "id": command_id, "owner": self.owner}
        if self.actor != self.owner:
            envelope |= {"version": ACTOR_VERSION, "actor": self.actor}
        command = Command.model_construct(**envelope, time=int(now), body=body)
        if self._key is not None:
            command = route.sign(command, self._key)
        fields = {name: value for name, value in command if value is not None}
        arq_job: object = {"t": None, "f": function, "a": [fields], "k": {}, "et": int(now * 1000)}
        queue = self._keys.commands if context is None else self._keys.context_commands(context)
        # The inbox leads from a job to the arq id, and so to the reply if the launch is refused.
        reply_id = route.reply_id(command)
        arq_id = self._keys.arq_id(reply_id)
        return reply_id, [
            self._keys.prefix,
            queue,
            arq_id,
            orjson.dumps(arq_job),
            self.owner,
            mode,
        ]
