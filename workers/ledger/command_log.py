"""What the ledger keeps of commands: which are done, and what was answered."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import orjson
from redis.exceptions import ResponseError

from broker.errors import Refused
from broker.model.commands import MAX_REPLY_BYTES, Command
from broker.model.signing import Route
from workers.ledger.scripts import Scripts, as_json

# No larger than a refusal, which Redis would therefore not take either.
_SMALL_REPLY = 1024
_MAX_JOB_MESSAGE = 300


class DedupStatus(NamedTuple):
    """Whether a command has been handled before, as far as the ledger remembers."""

    handled: bool
    forgotten: float | None
    """The time up to which the record of handled commands has been trimmed."""
    now: int


def dedup_key(command: Command) -> str:
    return f"{command.id}:{command.owner}"


def about_job(
    command: Command, name: str | None, key: str | None, group: str | None, tags: Mapping[str, str]
) -> str:
    """The JSON that each of a job's events repeats."""
    about: dict[str, object] = {"name": name, "owner": command.owner, "key": key, "group": group}
    if command.actor:
        about["actor"] = command.actor
    if tags:
        about["tags"] = tags
    return as_json(about)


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

    async def begin_try(self, command: Command, process: str) -> int:
        """Returns how many other processes began such a try, and have not called `end_try`."""
        return int(
            await self._scripts.run("command_try", command=dedup_key(command), process=process)
        )

    async def end_try(self, command: Command, process: str) -> None:
        await self._scripts.run(
            "command_try", command=dedup_key(command), process=process, survived=True
        )

    async def finish(
        self, command: Command, reply_id: str, reply: Mapping[str, Any] | None
    ) -> None:
        """Raises `Refused` if the reply is too large, for the protocol or for this Redis."""
        text = b"" if reply is None else orjson.dumps(reply)
        if len(text) > MAX_REPLY_BYTES:
            raise _too_large(text, f"the limit is {MAX_REPLY_BYTES:,}")
        try:
            await self._scripts.run(
                "command_finish",
                *([text] if text else []),
                command=dedup_key(command),
                owner=command.owner,
                time=command.time,
                reply_id=reply_id,
            )
        except ResponseError as error:
            if len(text) <= _SMALL_REPLY:
                raise
            raise _too_large(text, f"Redis refused it ({str(error)[:200]})") from None

    async def refuse(
        self,
        command: Command,
        reply_id: str,
        reason: str,
        message: str,
        *,
        genuine: bool = True,
        set_aside: bool = False,
        jobs: Sequence[tuple[str, str]] = (),
    ) -> None:
        """One that is not `genuine` leaves its id free, since its owner may not have sent it.

        `jobs` has the id and the `about` of each job that a refused launch carried.
        """
        ending = {"state": "rejected", "reason": reason, "message": message[:_MAX_JOB_MESSAGE]}
        nothing = {"context": None, "attempt": 0, "exit_code": None, "result": None, "stale": False}
        await self._scripts.run(
            "command_finish",
            orjson.dumps({"refused": message, "reason": reason}),
            command=dedup_key(command) if genuine else None,
            time=command.time,
            reply_id=reply_id,
            refusal=_refusal(command, reason, message),
            owner=command.owner,
            jobs=jobs or None,
            ending=as_json(ending | nothing | {"command_id": command.id}),
            set_aside=command.model_dump_json() if set_aside else None,
        )

    async def refuse_unreadable(self, reason: str, message: str) -> None:
        await self._scripts.run("command_finish", refusal=_refusal(None, reason, message))


def _too_large(reply: bytes, why: str) -> Refused:
    return Refused(f"The reply takes {len(reply):,} bytes, and {why}. Ask about fewer jobs.")


def _refusal(command: Command | None, reason: str, message: str) -> str:
    about = {"command_id": command and command.id, "owner": command and command.owner}
    return as_json(about | {"reason": reason, "message": message})
