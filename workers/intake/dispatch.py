"""From a queue's entry to its handler. Each command is carried out, refused or kept."""

import re
import traceback
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

import structlog
from pydantic import ValidationError
from redis.exceptions import RedisError, ResponseError

from broker.errors import BrokerError, InvalidInput
from broker.model.commands import VERSION, Command
from broker.model.reasons import Reason
from workers.config.live import LiveSettings
from workers.intake.auth import Authenticator, Unauthenticated
from workers.intake.bodies import invalid, require_few_fields, worded
from workers.intake.entries import Postponed, QueueEntry
from workers.intake.refused_jobs import jobs_in
from workers.intake.tries import MAX_TRIES, TooManyTries, counted_try
from workers.ledger.command_log import CommandLog
from workers.ledger.scripts import LeaseLost
from workers.ledger.signers import signed_by

Reply = Mapping[str, Any] | None
Handler = Callable[[Command], Awaitable[Reply]]

_MAX_SECONDS_AHEAD = 24 * 3600
# Redis's own troubles, such as a lack of memory or of rights, start with a code instead.
_SCRIPT_BUG = re.compile(r"user_script:\d+: (attempt to|bad argument|too many|stack overflow)")

_log = structlog.get_logger()


class Dispatcher:
    """Authenticates each command of one queue, drops repeats, and calls its handler."""

    def __init__(self, command_log: CommandLog, settings: LiveSettings) -> None:
        self.handlers: dict[str, Handler] = {}
        self._authenticator = Authenticator(settings)
        self._command_log = command_log

    async def dispatch(self, entry: QueueEntry) -> None:
        try:
            command = _envelope(entry)
        except InvalidInput as error:
            await self._command_log.refuse_unreadable(*_refusal(error))
            return
        route = self._command_log.route(entry.function)
        reply_id = route.reply_id(command)
        refuse = partial(self._refuse, entry.function, command, reply_id)
        try:
            signer = self._authenticator.signer(command, route)
        except Unauthenticated as error:
            problem = str(error)
            _log.warning("command refused", reason=Reason.UNAUTHENTICATED, message=problem)
            await refuse(Reason.UNAUTHENTICATED, problem, genuine=False)
            return
        handled, forgotten, now = await self._command_log.dedup_status(command)
        if handled:
            return
        # A context may be offline for any time, and its secrets have revisions against replays.
        if bad_time := _check_time(command, None if route.context else forgotten, now):
            await refuse(*_refusal(bad_time))
            return
        try:
            async with counted_try(self._command_log, entry.function, command, entry.try_number):
                with signed_by(signer):
                    await self._handle(entry.function, command, reply_id)
        except TooManyTries:
            _log.error("command set aside", command=command.id, owner=command.owner)
            await self._set_aside(
                entry.function, command, reply_id, f"its worker stopped in {MAX_TRIES} tries"
            )

    async def _handle(self, function: str, command: Command, reply_id: str) -> None:
        try:
            if function not in self.handlers:
                takes = ", ".join(self.handlers)
                raise InvalidInput(f"no function {function[:80]!r}; this queue has {takes}")
            reply = await self.handlers[function](command)
            await self._command_log.finish(command, reply_id, reply)
        except BrokerError as error:
            await self._refuse(function, command, reply_id, *_refusal(error))
        except Exception as error:
            if _is_passing(error):
                raise
            # The exception's text may quote what the command holds, so only its place is told.
            where = "".join(traceback.format_tb(error.__traceback__))
            _log.error("command set aside", error=type(error).__name__, traceback=where)
            why = f"its handler crashed with {type(error).__name__}"
            await self._set_aside(function, command, reply_id, why)

    async def _set_aside(self, function: str, command: Command, reply_id: str, why: str) -> None:
        message = f"{why}, so it was set aside"
        await self._refuse(
            function, command, reply_id, Reason.HANDLER_CRASHED, message, set_aside=True
        )

    async def _refuse(
        self, function: str, command: Command, reply_id: str, reason: str, message: str, **how: bool
    ) -> None:
        jobs = await jobs_in(command) if function == "launch" else []
        await self._command_log.refuse(command, reply_id, reason, message, jobs=jobs, **how)


def _is_passing(error: Exception) -> bool:
    """Whether the command should stay on its queue, because it is not at fault."""
    if isinstance(error, ResponseError) and _SCRIPT_BUG.search(str(error)):
        return False
    return isinstance(error, Postponed | LeaseLost | RedisError | OSError)


def _refusal(error: BrokerError) -> tuple[str, str]:
    """Its reason and its message, which are also logged."""
    reason = Reason.INVALID_COMMAND if isinstance(error, InvalidInput) else type(error).__name__
    message = "; ".join(str(error).splitlines())[:2000]
    _log.warning("command refused", reason=reason, message=message)
    return reason, message


def _check_time(command: Command, forgotten: float | None, now: int) -> InvalidInput | None:
    if forgotten is not None and command.time <= forgotten:
        return InvalidInput(
            "command: time: is too old to tell it from a replay. Check the sender's clock."
        )
    if command.time > now + _MAX_SECONDS_AHEAD:
        return InvalidInput(
            "command: time: is more than a day ahead. Send Unix seconds, and check the clock."
        )
    return None


def _envelope(entry: QueueEntry) -> Command:
    if entry.problem:
        raise InvalidInput(f"an entry of the queue was dropped: {entry.problem}")
    match entry.command:
        case {"version": int(version)} if version > VERSION:
            _log.warning("a command waits for a newer worker", version=version)
            raise Postponed
    require_few_fields("command", entry.command)
    try:
        return Command.model_validate(entry.command)
    except ValidationError as error:
        raise invalid("command", worded(error, Command)) from None
