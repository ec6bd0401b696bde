"""Reads the jobs whose launch command no worker has taken yet. They exist only in that command."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import orjson
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from broker.model.records import Job
from broker.store.connection import Connection
from broker.store.keys import ARQ_PAYLOAD

if TYPE_CHECKING:
    from broker.model.batches import BatchJob

_Model = TypeVar("_Model", bound=BaseModel)


@dataclass(frozen=True, slots=True)
class InboxJob:
    """A job in a launch command that is still on the queue."""

    owner: str
    entry: "BatchJob"
    actor: str | None

    def job(self) -> Job:
        entry, spec = self.entry, self.entry.shared.spec
        return Job(
            id=entry.id,
            name=entry.name,
            owner=self.owner,
            key=entry.key,
            group=spec.group,
            params=entry.params,
            state="submitted",
            priority=spec.priority,
            actor=self.actor,
            tags=spec.tags,
        )


class Inbox:
    """Finds submitted jobs, by unpacking the launch commands on the queue."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._keys = connection.keys

    async def find(self, ids: Sequence[str]) -> dict[str, InboxJob]:
        wanted = set(ids)
        return {
            waiting.entry.id: waiting
            for arq_id in await self.commands_of(ids)
            # A refusal is published before its command leaves the queue, and no event follows.
            if not await self._refusal_of(arq_id)
            for waiting in await self._unpack(arq_id)
            if waiting.entry.id in wanted
        }

    async def commands(self) -> list[str]:
        return list(await self._connection.one("ZRANGE", self._keys.commands, 0, -1))

    async def pages(self, commands: Sequence[str]) -> AsyncIterator[list[InboxJob]]:
        for arq_id in commands:
            yield await self._unpack(arq_id)

    async def ids_starting(self, text: str) -> set[str]:
        found: set[str] = set()
        cursor = 0
        while True:
            cursor, page = await self._connection.one(
                "HSCAN", self._keys.inbox, cursor, "MATCH", f"{text}*", "COUNT", 5000
            )
            found.update(page)
            if not cursor:
                return found

    async def refusal(self, job_id: str) -> dict[str, str] | None:
        """The reply that refused the job's command, if there was one in the last day."""
        for arq_id in await self.commands_of([job_id]):
            return await self._refusal_of(arq_id)
        return None

    async def _refusal_of(self, arq_id: str) -> dict[str, str] | None:
        reply = self._keys.reply(arq_id.removeprefix(self._keys.arq_id("")))
        for _, fields in await self._connection.one("XRANGE", reply, "-", "+"):
            answer: dict[str, str] = orjson.loads(fields["reply"])
            return answer if "refused" in answer else None
        return None

    async def commands_of(self, ids: Sequence[str]) -> set[str]:
        entries = await self._connection.one("HMGET", self._keys.inbox, *ids) if ids else []
        return {entry.partition(" ")[0] for entry in entries if entry}

    async def _unpack(self, arq_id: str) -> list[InboxJob]:
        # Slow to import, and most of the time no command is waiting.
        from broker.model.batches import Batch
        from broker.model.commands import VERSION, Command, Launch

        # Unlike GET, MGET does not fail on a key of another type.
        [payload] = await self._connection.one("MGET", ARQ_PAYLOAD + arq_id)
        try:
            arq_job = orjson.loads(payload)
            if arq_job["f"] != "launch":
                return []
            envelope = arq_job["a"][0]
            # In a command of our own version, an unknown field is a mistake that a worker refuses.
            if envelope["version"] > VERSION:
                command = _known_part(Command, envelope | {"version": VERSION})
                launch = _known_part(Launch, from_json(command.body))
            else:
                command = Command.model_validate(envelope)
                launch = Launch.model_validate_json(command.body)
            entries = Batch(command.owner, command.id).unpack(launch)
            return [InboxJob(command.owner, entry, command.actor) for entry in entries]
        except (ValueError, TypeError, LookupError):
            # Taken meanwhile, or not valid. A worker says so in its turn.
            return []


def _known_part(model: type[_Model], data: Any) -> _Model:
    """Leaves out the fields that the model does not know."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        for each in error.errors(include_url=False, include_input=False):
            if each["type"] == "extra_forbidden":
                *path, field = each["loc"]
                inner = data
                for part in path:
                    # A location also names the branches of unions.
                    inner = inner.get(part, inner) if isinstance(inner, dict) else inner[part]
                inner.pop(field, None)
    return model.model_validate(data)
