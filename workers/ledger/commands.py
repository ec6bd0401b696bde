"""What commands do to the ledger. Any worker may do this, with or without a lease."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from broker.model.batches import Entry, Shared
from broker.model.commands import Command
from broker.model.identity import digest
from broker.model.secrets import launch_secret_name
from broker.store.keys import ARQ_PAYLOAD, FORMAT
from workers.ledger.scripts import Scripts, as_json

# Few enough that one script holds Redis for some milliseconds only.
_ADMITTED_AT_ONCE = 250


class Arrival(NamedTuple):
    """With a `refusal`, a reason and a message, the job is recorded as rejected."""

    entry: Entry
    digest: str
    refusal: tuple[str, str] | None = None


class CommandLedger:
    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts
        self._keys = scripts.keys

    async def handled(self, command: Command) -> bool:
        return await self._scripts.read("ZSCORE", self._keys.handled, _mark(command)) is not None

    async def admit(self, command: Command, arrivals: Sequence[Arrival]) -> list[str]:
        """Returns the ids that were left out because their key belongs to another spec."""
        conflicts: list[str] = []
        for start in range(0, len(arrivals), _ADMITTED_AT_ONCE):
            shared: dict[Shared, int] = {}
            jobs = [
                _job(command.owner, each, shared.setdefault(each.entry.shared, len(shared)))
                for each in arrivals[start : start + _ADMITTED_AT_ONCE]
            ]
            conflicts += await self._scripts.run(
                "admit",
                command=_mark(command),
                owner=command.owner,
                format=FORMAT,
                shared=[_shared(command, each) for each in shared],
                jobs=jobs,
            )
        return conflicts

    async def cancel(
        self, owner: str, ids: Sequence[str], *, admin: bool
    ) -> tuple[list[str], list[str]]:
        """Returns the ids that do not exist, and those of other owners' jobs."""
        unique = list(dict.fromkeys(ids))
        missing, foreign = await self._scripts.run("cancel", owner=owner, ids=unique, admin=admin)
        return missing, foreign

    async def launches_of(self, ids: Sequence[str]) -> list[bytes]:
        """The waiting commands that carry these jobs, as arq stores them."""
        entries = await self._scripts.read("HMGET", self._keys.inbox, *ids)
        arq_ids = sorted({entry.partition(" ")[0] for entry in entries if entry})
        # Unlike GET, MGET does not fail on a key of another type, which would block the queue.
        payloads = [(await self._scripts.read("MGET", ARQ_PAYLOAD + id))[0] for id in arq_ids]
        return [payload.encode() for payload in payloads if payload]

    async def finish(self, command: Command, reply: Mapping[str, Any] | None) -> None:
        text = None if reply is None else as_json(reply)
        await self._scripts.run("finish", command=_mark(command), id=command.id, reply=text)

    async def refuse(
        self, command: Command | None, reason: str, message: str, *, set_aside: bool = False
    ) -> None:
        """`command` is None where not even its envelope could be read."""
        refusal = {"command_id": None, "owner": None, "reason": reason, "message": message}
        if command is None:
            await self._scripts.run("finish", refusal=as_json(refusal))
            return
        await self._scripts.run(
            "finish",
            command=_mark(command),
            id=command.id,
            reply=as_json({"refused": message, "reason": reason}),
            refusal=as_json(refusal | {"command_id": command.id, "owner": command.owner}),
            set_aside=command.model_dump_json() if set_aside else None,
        )


def _mark(command: Command) -> str:
    return f"{command.id}:{command.owner}"


def _job(owner: str, arrival: Arrival, shared: int) -> tuple[object, ...]:
    entry = arrival.entry
    about = {"name": entry.name, "owner": owner, "key": entry.key, "group": entry.shared.spec.group}
    own = {name: value for name, value in (("params", entry.params), ("envs", entry.envs)) if value}
    return entry.id, as_json(about), as_json(own), shared, arrival.digest, *(arrival.refusal or ())


def _shared(command: Command, shared: Shared) -> dict[str, object]:
    owner, spec = command.owner, shared.spec
    secret = [launch_secret_name(command.id)] if spec.secret_envs else []
    shape: dict[str, object] = {
        "owner": owner,
        "spec": spec.shape(),
    }
    if contexts := spec.resources.contexts():
        shape["contexts"] = contexts
    if secret:
        shape["launch_secret"] = secret[0]
    described = {
        "spec": digest([owner, *secret, shared.fields]),
        "json": shared.json.decode(),
        "line": digest(shape),
        "shape": as_json(shape),
        "group": spec.group,
        "priority": spec.priority or None,
    }
    return {name: value for name, value in described.items() if value is not None}
