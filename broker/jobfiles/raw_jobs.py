"""The raw job, which the reader of every format yields."""

from collections.abc import Callable
from dataclasses import dataclass

from broker.model.problems import Path


@dataclass(frozen=True, slots=True)
class RawJob:
    """A job that has been parsed but not yet validated.

    `fields` holds numbers as the text that was typed; the model knows which are numbers. `line_of`
    gives the line of a field, or of the nearest thing around it that was written. `written_as`
    gives the name that a translated field has in the file. `size` is roughly its length in
    characters. A `preview` is only to be checked: the same job comes again later. A job
    `follows` if it is a step of a pipeline, and not the first.
    """

    fields: object
    line_of: Callable[[Path], int]
    written_as: Callable[[Path], Path] = tuple
    is_document: bool = False
    size: int = 0
    preview: bool = False
    follows: bool = False
