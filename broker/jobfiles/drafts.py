"""What every format's reader yields: jobs that are parsed but not yet judged, and flaws."""

from collections.abc import Callable
from dataclasses import dataclass

from broker.model.problems import Path, Problem


@dataclass(frozen=True, slots=True)
class Draft:
    """`fields` holds numbers as the text that was typed; the model knows which are numbers.

    `line_of` gives the line of a field, or of the nearest thing around it that was written.
    """

    fields: object
    line_of: Callable[[Path], int]


class Flaw(Exception):
    """A mistake in a file. A reader yields it if it can read on, and raises it if not."""

    def __init__(self, line: int | None, message: str, path: Path = ()) -> None:
        super().__init__(str(Problem(path, message)))
        self.line = line

    def describe(self, source: str) -> str:
        return f"{source}: {self}" if self.line is None else f"{source}:{self.line}: {self}"


def duplicate(path: Path, line: int, first_line: int) -> Flaw:
    return Flaw(line, f"duplicate key, first given on line {first_line}", path)
