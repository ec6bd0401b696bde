"""What every format's reader yields: jobs that are parsed but not yet judged, and flaws."""

from collections.abc import Callable
from dataclasses import dataclass

from broker.model.problems import Path, Problem

SECRET_FIELDS = ("secrets", "secret_envs")


@dataclass(frozen=True, slots=True)
class RawJob:
    """`fields` holds numbers as the text that was typed; the model knows which are numbers.

    `line_of` gives the line of a field, or of the nearest thing around it that was written.
    `written_as` gives the name that a translated field has in the file.
    """

    fields: object
    line_of: Callable[[Path], int]
    written_as: Callable[[Path], Path] = tuple
    is_document: bool = False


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


def duplicate(path: Path, line: int, first_line: int) -> ParseError:
    return ParseError(line, f"duplicate key, first given on line {first_line}", path)
