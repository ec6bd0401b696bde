"""From a queue's entry to its handler. Each command is carried out, refused or kept."""

import traceback
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

import structlog
from pydantic import BaseModel, ValidationError
from redis.exceptions import RedisError

from broker.errors import BrokerError, InvalidInput
from broker.model.commands import VERSION, Command
from broker.model.problems import problems_of
from broker.model.reasons import Reason
from workers.config.settings import Owner
from workers.intake.arq_queue import Postponed, QueueEntry
from workers.intake.auth import Authenticator
from workers.ledger.command_log import CommandLog
from workers.ledger.scripts import LeaseLost

Reply = Mapping[str, Any] | None
Handler = Callable[[Command], Awaitable[Reply]]
_Body = TypeVar("_Body", bound=BaseModel)

_MAX_SECONDS_AHEAD = 24 * 3600

_log = structlog.get_logger()


def body_of(command: Command, model: type[_Body]) -> _Body:
    try:
        return model.model_validate_json(command.body)
    except ValidationError as error:
        raise InvalidInput([f"body: {each}" for each in problems_of(error, model)[:5]]) from None


class Dispatcher:
    """Authenticates each command of one queue, drops repeats, and calls its handler."""

    def __init__(self, command_log: CommandLog, owners: Mapping[str, Owner]) -> None:
        self.handlers: dict[str, Handler] = {}
        self._authenticator = Authenticator(owners)
        self._command_log = command_log

    async def dispatch(self, entry: QueueEntry) -> None:
        try:
            command = _envelope(entry)
        except InvalidInput as error:
            await self._command_log.refuse_unreadable(*_refusal(error))
            return
        route = self._command_log.route(entry.function)
        reply_id = route.reply_id(command)
        if problem := self._authenticator.check(command, route):
            _log.warning("command refused", reason=Reason.UNAUTHENTICATED, message=problem)
            await self._command_log.refuse(
                command, reply_id, Reason.UNAUTHENTICATED, problem, genuine=False
            )
            return
        handled, forgotten, now = await self._command_log.dedup_status(command)
        if handled:
            return
        # A context may be offline for any time, and its secrets have revisions against replays.
        if bad_time := _check_time(command, None if route.context else forgotten, now):
            await self._command_log.refuse(command, reply_id, *_refusal(bad_time))
        else:
            await self._handle(entry.function, command, reply_id)

    async def _handle(self, function: str, command: Command, reply_id: str) -> None:
        try:
            if function not in self.handlers:
                takes = ", ".join(self.handlers)
                raise InvalidInput(f"no function {function[:80]!r}; this queue has {takes}")
            reply = await self.handlers[function](command)
        except BrokerError as error:
            await self._command_log.refuse(command, reply_id, *_refusal(error))
        except (Postponed, LeaseLost, RedisError, OSError):
            raise
        except Exception as error:
            # The exception's text may quote what the command holds, so only its place is told.
            where = "".join(traceback.format_tb(error.__traceback__))
            _log.error("command set aside", error=type(error).__name__, traceback=where)
            message = f"its handler crashed with {type(error).__name__}, so it was set aside"
            await self._command_log.refuse(
                command, reply_id, Reason.HANDLER_CRASHED, message, set_aside=True
            )
        else:
            await self._command_log.finish(command, reply_id, reply)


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
    try:
        return Command.model_validate(entry.command)
    except ValidationError as error:
        raise InvalidInput(
            [f"command: {each}" for each in problems_of(error, Command)[:5]]
        ) from None
