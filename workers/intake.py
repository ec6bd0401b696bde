"""From a queue's entry to a handler: every command is carried out, refused aloud, or kept."""

import traceback
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

import structlog
from pydantic import BaseModel, ValidationError
from redis.exceptions import RedisError

from broker.errors import BrokerError, InvalidInput
from broker.model.commands import VERSION, Command
from broker.model.problems import problems_of
from workers.ledger.commands import CommandLedger
from workers.ledger.scripts import LeaseLost
from workers.owners import Owner
from workers.queue import Delivery, Postponed

Reply = Mapping[str, Any] | None
Handler = Callable[[Command], Awaitable[Reply]]
_Body = TypeVar("_Body", bound=BaseModel)

_log = structlog.get_logger()


def body_of(command: Command, model: type[_Body]) -> _Body:
    try:
        return model.model_validate_json(command.body)
    except ValidationError as error:
        raise InvalidInput([f"body: {each}" for each in problems_of(error, model)[:5]]) from None


class Intake:
    def __init__(
        self, ledger: CommandLedger, handlers: Mapping[str, Handler], owners: Mapping[str, Owner]
    ) -> None:
        self._owners = owners
        self._ledger = ledger
        self._handlers = handlers

    async def take(self, delivery: Delivery) -> None:
        command = None
        try:
            command = _envelope(delivery)
            if await self._ledger.handled(command):
                return
            if delivery.function not in self._handlers:
                takes = ", ".join(self._handlers)
                raise InvalidInput(
                    f"no function {delivery.function[:80]!r}; this queue has {takes}"
                )
            reply = await self._handlers[delivery.function](command)
        except BrokerError as error:
            reason = "InvalidCommand" if isinstance(error, InvalidInput) else type(error).__name__
            message = "; ".join(str(error).splitlines())[:2000]
            _log.warning("command refused", reason=reason, message=message)
            await self._ledger.refuse(command, reason, message)
        except (Postponed, LeaseLost, RedisError, OSError):
            raise
        except Exception as error:
            # The exception's text may quote what the command holds, so only its place is told.
            where = "".join(traceback.format_tb(error.__traceback__))
            _log.error("command set aside", error=type(error).__name__, traceback=where)
            message = f"its handler crashed with {type(error).__name__}, so it was set aside"
            await self._ledger.refuse(command, "HandlerCrashed", message, set_aside=True)
        else:
            await self._ledger.finish(command, reply)


def _envelope(delivery: Delivery) -> Command:
    if delivery.problem:
        raise InvalidInput(f"an entry of the queue was dropped: {delivery.problem}")
    match delivery.command:
        case {"version": int(version)} if version > VERSION:
            _log.warning("a command waits for a newer worker", version=version)
            raise Postponed
    try:
        return Command.model_validate(delivery.command)
    except ValidationError as error:
        raise InvalidInput(
            [f"command: {each}" for each in problems_of(error, Command)[:5]]
        ) from None
