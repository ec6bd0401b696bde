"""Reads `.env` files. They may hold secrets, so an error gives a line's number and no text."""

import io
import re

# dotenv's documented calls give no line numbers, and skip a bad line. pyproject.toml bounds its
# version, and the tests of .env files hold this module.
from dotenv.parser import Binding, parse_stream

from broker.errors import InvalidInput
from broker.jobfiles.files import open_text, require_text
from broker.jobfiles.limits import MAX_JOB_CHARACTERS
from broker.model.base import NOT_A_VARIABLE, is_variable
from broker.model.problems import MAX_PROBLEMS, ParseError

_LONG_SPACE = re.compile(r"[^\S\r\n]{32,}")
_STAND_IN = re.compile(r"\x1e[\x1c\x1d]{30}\x1f")


class _LongSpaces:
    """Swaps long runs of spaces for short ones and back, since dotenv takes quadratic time on them.

    The stand-in is a number, in control characters that count as spaces too.
    """

    def __init__(self) -> None:
        self._runs: dict[str, str] = {}

    def shorten(self, text: str) -> str:
        return _LONG_SPACE.sub(self._stand_in, text)

    def restore(self, value: str) -> str:
        return _STAND_IN.sub(lambda found: self._runs[found[0]], value)

    def _stand_in(self, run: re.Match[str]) -> str:
        number = f"{len(self._runs):030b}".replace("0", "\x1c").replace("1", "\x1d")
        self._runs[stand_in := f"\x1e{number}\x1f"] = run[0]
        return stand_in


def read_env_file(path: str) -> dict[str, str]:
    """Values are literal: `$HOME` and `${HOME}` are not expanded."""
    values: dict[str, str] = {}
    lines: dict[str, int] = {}
    errors: list[ParseError] = []
    spaces = _LongSpaces()
    try:
        for binding in parse_stream(io.StringIO(spaces.shorten(_text(path)))):
            name, line = binding.key, _line(binding)
            if name is None and not binding.error:
                continue
            if name is None or binding.value is None:
                errors.append(ParseError(line, "write NAME=VALUE, and close any quote"))
            elif not is_variable(name):
                errors.append(ParseError(line, NOT_A_VARIABLE))
            elif name in lines:
                errors.append(
                    ParseError(line, f"duplicate variable, first given on line {lines[name]}")
                )
            else:
                values[name], lines[name] = spaces.restore(binding.value), line
            if len(errors) > MAX_PROBLEMS:
                break
    except ParseError as error:
        errors.append(error)
    if errors:
        raise InvalidInput([error.describe(path) for error in errors])
    return values


def _text(path: str) -> str:
    with open_text(path) as stream:
        text = stream.read(MAX_JOB_CHARACTERS + 1)
    if len(text) > MAX_JOB_CHARACTERS:
        raise ParseError(None, f"is longer than the limit of {MAX_JOB_CHARACTERS:,} characters")
    require_text(text)
    return text


def _line(binding: Binding) -> int:
    """A binding begins with the blank lines before it."""
    text = binding.original.string
    return binding.original.line + text.count("\n", 0, len(text) - len(text.lstrip()))
