"""What a secret may hold. Messages name keys and limits, never values."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal

from broker.errors import InvalidInput
from broker.model.base import matching

SecretKind = Literal["env"]

MOST_SECRET_BYTES = 1024 * 1024
MOST_VARIABLE_BYTES = 120 * 1024

_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$"
_NAME_RULE = "a secret's name is up to 63 letters, digits, -, _ and ., and starts with no sign"
SecretName = Annotated[str, matching(_NAME, _NAME_RULE)]


def check_secret(name: str, kind: str, values: Mapping[str, bytes]) -> None:
    problems = [] if re.fullmatch(_NAME, name) else [_NAME_RULE]
    if kind != "env":
        problems.append("the kind must be env")
    if not values:
        problems.append("it holds nothing")
    for key, value in values.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,252}", key):
            problems.append(f"the key {key[:80]!r} is not a variable's name")
        elif b"\0" in value or len(value) > MOST_VARIABLE_BYTES:
            problems.append(f"{key} must be text of at most {MOST_VARIABLE_BYTES:,} bytes")
    if sum(map(len, values.values())) > MOST_SECRET_BYTES:
        problems.append(f"Kubernetes limits a secret to {MOST_SECRET_BYTES:,} bytes")
    if problems:
        raise InvalidInput([f"secret {name[:80]}: {problem}" for problem in problems])
