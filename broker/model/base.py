"""The two base classes of our models, and the field types that the models share."""

import re
from datetime import timedelta
from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

from broker.model.plain import plain
from broker.model.quantities import parse_duration

NOT_A_VARIABLE = "a variable's name has letters, digits and _, and does not start with a digit"

_VARIABLE = re.compile(r"^[A-Za-z_][A-Za-z0-9_]*$")
_MAX_VARIABLE_LENGTH = 253


class Input(BaseModel):
    """A model that people write. An unknown field is a mistake, and errors never show a value."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        hide_input_in_errors=True,
    )


class Record(BaseModel):
    """A model that workers write. An unknown field comes from a newer release, and is ignored."""

    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)


PATTERN_HINTS: dict[str, str] = {}
"""What to tell someone whose text does not match a pattern."""


def matching(pattern: str, hint: str, max_length: int | None = None) -> StringConstraints:
    PATTERN_HINTS[pattern] = hint
    return StringConstraints(pattern=pattern, max_length=max_length)


def is_variable(name: str) -> bool:
    """As `VariableName` would check, for input that is too long to pass through a model."""
    return len(name) <= _MAX_VARIABLE_LENGTH and _VARIABLE.fullmatch(name) is not None


def as_text(value: object) -> object:
    """Numbers and booleans as JSON spells them. Anything else is left for the field to validate."""
    if type(value) is str:
        return value
    # Again, because `plain` does not look inside a generator or a set.
    value = plain(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, timedelta):
        raise ValueError("must be text or a number. For a timedelta, give its total_seconds()")
    if isinstance(value, int):
        return repr(int(value))
    if isinstance(value, float):
        return repr(float(value))
    return str(value) if isinstance(value, Decimal) else value


class Unquoted(str):
    """A scalar as a file spelt it, without quotes. Only its field knows whether it is text."""

    __slots__ = ()


def typed(value: object, *, as_text_only: bool = False) -> object:
    """For free-form data: what Kubernetes' own YAML reader would make of an unquoted scalar."""
    if not isinstance(value, Unquoted):
        return as_text(value) if as_text_only else value
    if as_text_only:
        return str(value)
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    if re.fullmatch(r"0o?[0-7]{1,20}", value):
        return int(value, 8)
    if re.fullmatch(r"-?(0|[1-9][0-9]{0,17})", value):
        return int(value)
    return str(value)


FromScalar = BeforeValidator(as_text, json_schema_input_type=str | float | bool)

Text = Annotated[str, matching(r"^[^\x00]*$", "must not contain a NUL character"), FromScalar]
Name = Annotated[
    str,
    matching(r"^[^\x00-\x1f\x7f]+$", "must be one line of text, and not empty", 253),
    FromScalar,
]
VariableName = Annotated[str, matching(_VARIABLE.pattern, NOT_A_VARIABLE, _MAX_VARIABLE_LENGTH)]
LabelKey = Annotated[
    str,
    matching(
        r"^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$",
        "a label's key is up to 63 letters, digits, -, _ and ., after an optional DOMAIN/",
    ),
]
LabelValue = Annotated[
    str,
    matching(
        r"^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$",
        "a label's value is up to 63 letters, digits, -, _ and ., and starts and ends with a "
        "letter or digit",
    ),
    FromScalar,
]
Seconds = Annotated[
    float,
    BeforeValidator(parse_duration, json_schema_input_type=float | str),
    Field(allow_inf_nan=False, lt=1e9),
]
