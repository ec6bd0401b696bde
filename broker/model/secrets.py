"""Validates a secret's name and content. Messages name keys and limits, never values."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Literal, get_args

from broker.errors import InvalidInput
from broker.model import credentials
from broker.model.base import is_variable, matching

SecretKind = Literal["default", "env", "git-ssh", "s3", "gcs", "registry"]
KINDS: tuple[SecretKind, ...] = get_args(SecretKind)

MAX_SECRET_BYTES = 1024 * 1024
MAX_VARIABLE_BYTES = 120 * 1024
MAX_KEYS = 1000
TOO_LARGE = f"Kubernetes limits a secret to {MAX_SECRET_BYTES:,} bytes"
TOO_MANY = f"a secret holds at most {MAX_KEYS:,} keys or files"

_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$"
_NAME_RULE = (
    "a secret's name is up to 63 letters, digits, -, _ and ., and starts with a letter or digit"
)
SecretName = Annotated[str, matching(_NAME, _NAME_RULE)]
LaunchSecretName = Annotated[
    str, matching(r"^_[A-Za-z0-9_.-]{1,100}$", "must be _ and a launch command's id")
]

_SEGMENT = re.compile(r"(?!\.$|\.\.)[A-Za-z0-9_.-]{1,253}")
_MAX_PATH = 1024

Values = Mapping[str, bytes]


def launch_secret_name(command_id: str) -> str:
    """Of the secret that holds a launch command's `secret_envs`. No user can choose it."""
    return f"_{command_id}"


def is_launch_secret(name: str) -> bool:
    return name.startswith("_")


def is_path(key: str) -> bool:
    return len(key) <= _MAX_PATH and all(map(_SEGMENT.fullmatch, key.split("/")))


def check_name(name: str) -> None:
    if not re.fullmatch(_NAME, name):
        raise InvalidInput(f"NAME: {_NAME_RULE}")


def kind_of(text: str) -> SecretKind:
    for kind in KINDS:
        if kind == text.strip().lower().replace("_", "-"):
            return kind
    raise InvalidInput(f"A secret's kind must be one of {', '.join(KINDS)}.")


def content_of(source: str, kind: SecretKind, values: Values) -> Values:
    """The values as a cluster stores them. `source` starts each error message."""
    try:
        if not values:
            raise InvalidInput("the secret holds nothing")
        _check_size(values)
        content = _CONTENT[kind](values)
        _check_size(content)
    except InvalidInput as error:
        raise InvalidInput([f"{source}: {problem}" for problem in error.problems[:20]]) from None
    return content


def _check_size(values: Values) -> None:
    if len(values) > MAX_KEYS:
        raise InvalidInput(TOO_MANY)
    if sum(map(len, values.values())) > MAX_SECRET_BYTES:
        raise InvalidInput(TOO_LARGE)


def _variables(values: Values) -> Values:
    problems = []
    for key, value in values.items():
        if not is_variable(key):
            problems.append(
                f"the key {key[:80]!r} is not a variable's name. For files, use the kind `default`"
            )
        elif len(value) > MAX_VARIABLE_BYTES or not _is_text(value):
            problems.append(f"{key} must be UTF-8 text of at most {MAX_VARIABLE_BYTES:,} bytes")
    if problems:
        raise InvalidInput(problems)
    return values


def _is_text(value: bytes) -> bool:
    return b"\0" not in value and value.decode(errors="replace").encode() == value


def _files(values: Values) -> Values:
    if bad := [key for key in values if not is_path(key)]:
        rule = "must be a relative path, each part of letters, digits, -, _ and . only"
        raise InvalidInput([f"{key[:80]!r} {rule}" for key in bad])
    folders = {key[: slash.start()] for key in values for slash in re.finditer("/", key)}
    if both := sorted(folders & values.keys()):
        raise InvalidInput([f"{key[:80]!r} is both a file and a folder" for key in both])
    return values


def _s3(values: Values) -> Values:
    variables = {key: value for key, value in values.items() if key not in credentials.S3_FILES}
    if not all(key.startswith("AWS_") for key in variables):
        raise InvalidInput("s3 takes the files credentials and config, or AWS_* variables")
    files = {key: credentials.aws_file(key, values[key]) for key in values.keys() - variables}
    return {**files, **_variables(variables)}


_CONTENT: dict[SecretKind, Callable[[Values], Values]] = {
    "default": _files,
    "env": _variables,
    "git-ssh": credentials.git_ssh,
    "s3": _s3,
    "gcs": credentials.gcs,
    "registry": credentials.registry,
}
