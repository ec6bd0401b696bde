"""Mistakes in users' input, worded for the person who wrote it. Values are never quoted."""

import difflib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from broker.model.base import PATTERN_HINTS

Path = tuple[str | int, ...]
"""The keys and indexes that lead to a field."""

MAX_PROBLEMS = 20
"""No more than this are shown at once."""
SECRET_FIELDS = ("secrets", "secret_envs")

_MAX_REWORDED = 1000
_FIELD_OF_OPTION = {"gpus": "accelerators", "image": "image_id"}
_MESSAGES = {
    "missing": "is required",
    "string_type": "must be text",
    "string_unicode": "is not valid Unicode text",
    "dict_type": "must be a map",
    "model_type": "must be a map",
    "list_type": "must be a list",
    "tuple_type": "must be a list",
    "int_type": "must be a whole number",
    "int_parsing": "must be a whole number",
    "int_from_float": "must be a whole number",
    "bool_type": "must be true or false",
    "bool_parsing": "must be true or false",
}


@dataclass(frozen=True)
class Problem:
    """A mistake in one field."""

    path: Path
    message: str

    def __str__(self) -> str:
        field = format_path(self.path)
        return f"{field}: {self.message}" if field else self.message


class ParseError(Exception):
    """A mistake in a file. A reader yields it if it can read on, and raises it if not."""

    def __init__(self, line: int | None, message: str, path: Path = ()) -> None:
        super().__init__(str(Problem(_without_secrets(path), message)))
        self.line = line

    def describe(self, source: str) -> str:
        return f"{source}: {self}" if self.line is None else f"{source}:{self.line}: {self}"


def is_secret(path: Path) -> bool:
    return bool(path) and path[0] in SECRET_FIELDS


def _without_secrets(path: Path) -> Path:
    """A slip such as `{TOKEN:value}` makes the value part of a key."""
    if not is_secret(path) or len(path) < 2:
        return path
    return path[:2] if isinstance(path[1], int) or path[1].isidentifier() else path[:1]


def format_path(path: Path) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part[:80]}" for part in path)
    return "".join(parts).removeprefix(".")


def problems_of(error: ValidationError, model: type[BaseModel]) -> list[Problem]:
    """Rewords pydantic's errors, with one problem for each field."""
    found: dict[Path, ErrorDetails] = {}
    for each in error.errors(include_url=False, include_input=False):
        path = tuple(part for part in each["loc"] if not _is_union_branch(part))
        if each["type"] == "extra_forbidden" and _is_union_branch(each["loc"][-1]):
            path += each["loc"][-1:]  # the user's own word, such as `int` or `envs[0]`
        if path not in found or _is_wrong_type(found[path]):
            found[path] = each
    # Each branch of a union reports. The one that took the value's type knows what is wrong.
    parents = {path[:end] for path in found for end in range(len(path))}
    problems = (
        Problem(path, _message(each, path, model))
        for path, each in found.items()
        if not (path in parents and (_is_wrong_type(each) or each["type"] == "too_short"))
    )
    return list(islice(problems, _MAX_REWORDED))


def suggestion(word: str, known: Iterable[str]) -> str:
    """Such as `. Did you mean run?`, or nothing."""
    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word[:80].lower(), by_lower, n=1)
    return f". Did you mean {by_lower[close[0]]}?" if close else ""


def _is_union_branch(part: str | int) -> bool:
    """Locations also name the branches of unions."""
    names = ("str", "constrained-str", "int", "float", "bool")
    return isinstance(part, str) and (part in names or part.endswith("]"))


def _is_wrong_type(error: ErrorDetails) -> bool:
    return error["type"].endswith("_type")


def _message(error: ErrorDetails, path: Path, model: type[BaseModel]) -> str:
    kind, context = error["type"], error.get("ctx", {})
    if kind == "extra_forbidden":
        return "unknown field" + _nearest(str(path[-1]), _model_at(model, path[:-1]), model)
    if kind == "string_pattern_mismatch":
        return PATTERN_HINTS.get(context["pattern"], error["msg"])
    if kind == "value_error":
        return str(context["error"])
    if kind == "too_short" and context["min_length"] == 1:
        return "must not be empty"
    if kind == "string_too_long":
        return f"must be at most {context['max_length']} characters"
    return _MESSAGES.get(kind) or error["msg"].replace("Input should", "must")


def _nearest(word: str, here: type[BaseModel], root: type[BaseModel]) -> str:
    """A field that is only in the wrong place is a better guess than a similar one here."""
    if word in root.model_fields:
        return ". It belongs at the top level"
    meant = _FIELD_OF_OPTION.get(word, word)
    for name, field in here.model_fields.items():
        if any(meant in inner.model_fields for inner in _models(field.annotation)):
            return f". Did you mean {name}.{meant}?"
    return suggestion(word, here.model_fields)


def _model_at(model: type[BaseModel], path: Path) -> type[BaseModel]:
    for part in path:
        if field := model.model_fields.get(str(part)):
            model = next(_models(field.annotation), model)
    return model


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if arguments := get_args(annotation):
        for argument in arguments:
            yield from _models(argument)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
