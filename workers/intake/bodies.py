"""Validating a command's body. A large one is validated job by job, in its owner's time slices."""

from functools import cache
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError, create_model
from pydantic_core import from_json, to_json

from broker.errors import InvalidInput
from broker.model.commands import MAX_JOBS_PER_COMMAND, Command
from broker.model.job import MAX_JOB_BYTES
from broker.model.problems import Problem, problems_of
from workers.time_slices import take_turn

_Body = TypeVar("_Body", bound=BaseModel)

_SMALL_BODY = 128 * 1024
# Room for the largest job, with its defaults spelt out and the ids of all its dependencies.
_MAX_ENTRY_BYTES = 512 * 1024
_MAX_FIELDS = 100
# Each unknown field is compared with the known ones, which takes most of a millisecond.
_MAX_WORDED_ERRORS = 200
_MAX_SHOWN = 5


def body_of(command: Command, model: type[_Body]) -> _Body:
    """For a body that holds no jobs."""
    if len(command.body) > _SMALL_BODY:
        _parse(command.body)
    try:
        return model.model_validate_json(command.body)
    except ValidationError as error:
        raise invalid("body", worded(error, model)) from None


async def body_with_jobs(command: Command, model: type[_Body]) -> _Body:
    """For a body whose fields are all lists of jobs."""
    await take_turn(command.owner)
    if len(command.body) <= _SMALL_BODY:
        return body_of(command, model)
    fields = _parse(command.body)
    for name in model.model_fields:
        if isinstance(entries := fields.get(name), list) and len(entries) <= MAX_JOBS_PER_COMMAND:
            for index, entry in enumerate(entries):
                await take_turn(command.owner)
                entries[index] = _entry(model, name, index, to_json(entry))
        elif isinstance(entries, list):
            raise InvalidInput(f"body: {name}: has more than {MAX_JOBS_PER_COMMAND:,} entries")
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise invalid("body", worded(error, model)) from None


def worded(error: ValidationError, model: type[BaseModel]) -> list[Problem]:
    if error.error_count() > _MAX_WORDED_ERRORS:
        return [Problem((), f"has {error.error_count():,} mistakes. Check it against its schema")]
    return problems_of(error, model)


def invalid(what: str, problems: list[Problem]) -> InvalidInput:
    return InvalidInput([f"{what}: {each}" for each in problems[:_MAX_SHOWN]])


def require_few_fields(what: str, value: object) -> None:
    """Pydantic would build an error for each unknown field."""
    if isinstance(value, dict) and len(value) > _MAX_FIELDS:
        raise InvalidInput(f"{what}: has {len(value):,} fields, most of which are unknown")


def _parse(body: str) -> dict[str, Any]:
    try:
        fields = from_json(body)
    except ValueError as error:
        raise InvalidInput(f"body: Invalid JSON: {error}") from None
    if not isinstance(fields, dict):
        raise InvalidInput("body: must be a map")
    require_few_fields("body", fields)
    return fields


def _entry(model: type[BaseModel], name: str, index: int, text: bytes) -> object:
    if len(text) > _MAX_ENTRY_BYTES:
        problem = f"takes {len(text):,} bytes, and the limit for a job is {MAX_JOB_BYTES:,}"
        raise invalid("body", [Problem((name, index), problem)])
    holder = _holder(model, name)
    try:
        return getattr(holder.model_validate_json(b'{"%b":%b}' % (name.encode(), text)), name)
    except ValidationError as error:
        problems = [Problem((name, index, *e.path[1:]), e.message) for e in worded(error, holder)]
        raise invalid("body", problems) from None


@cache
def _holder(model: type[BaseModel], name: str) -> type[BaseModel]:
    """A model whose only field holds one entry of the list `name`."""
    [entry] = get_args(model.model_fields[name].annotation)
    fields: dict[str, Any] = {name: (entry, ...)}
    return create_model("Entry", **fields)
