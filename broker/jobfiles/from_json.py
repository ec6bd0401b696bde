"""JSON and JSON Lines to drafts.

The standard library parses. It keeps no positions, so a job's text is walked for them, but only
once something is wrong.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from broker.jobfiles.files import require_size, require_text
from broker.jobfiles.limits import (
    MAX_DEPTH,
    MAX_JOB_CHARACTERS,
    MAX_PROBLEMS,
    TOO_DEEP,
    TOO_LONG,
)
from broker.jobfiles.raw_jobs import ParseError, RawJob, duplicate
from broker.model.base import Unquoted
from broker.model.problems import Path

# Files that were joined end to end have a byte order mark between their jobs.
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{},\n]|[^\s\[\]{},:"]+')


def is_json_line(line: str) -> bool:
    """Whether the line is one whole object."""
    try:
        return line.startswith("{") and isinstance(json.loads(line, parse_int=str), dict)
    except (ValueError, RecursionError):
        return False


def json_lines_drafts(lines: Iterable[str]) -> Iterator[RawJob | ParseError]:
    parser, size = _Parser(), 0
    for number, line in enumerate(lines, 1):
        line = line.removesuffix("\n")
        require_size(size := size + len(line) + 1)
        require_text(line, number)
        if len(line) > MAX_JOB_CHARACTERS:
            raise ParseError(number, TOO_LONG)
        try:
            yield from parser.drafts(line, number)
        except ParseError as flaw:
            yield flaw


def json_drafts(text: str) -> Iterator[RawJob | ParseError]:
    """Jobs and lists of jobs, one after another, as jq prints them."""
    return _Parser().drafts(text, 1)


def _cause(error: json.JSONDecodeError) -> str:
    found = error.doc[error.pos : error.pos + 1]
    if found in ("]", "}") and error.doc[: error.pos].rstrip().endswith(","):
        return f"a comma before {found}"
    if found in ("#", "/"):
        return "it has no comments"
    return error.msg[0].lower() + re.sub("( starting)? at$", "", error.msg[1:])


class _Parser:
    def __init__(self) -> None:
        self._decoder = json.JSONDecoder(
            parse_int=Unquoted,
            parse_float=Unquoted,
            parse_constant=Unquoted,
            object_pairs_hook=self._object,
        )
        self._saw_duplicate = False
        self._text, self._at, self._line = "", 0, 1

    def drafts(self, text: str, first_line: int) -> Iterator[RawJob | ParseError]:
        self._text, self._at, self._line = text, 0, first_line
        while self._next():
            if not self._take("["):
                yield from self._job()
            elif not self._take("]"):
                yield from self._job()
                while self._take(","):
                    yield from self._job()
                if not self._take("]"):
                    raise ParseError(self._line, "not valid JSON: expecting ',' or ']' after a job")

    def _job(self) -> Iterator[RawJob | ParseError]:
        self._next()
        self._saw_duplicate = False
        try:
            fields, end = self._decoder.raw_decode(self._text, self._at)
        except json.JSONDecodeError as error:
            line = self._line + self._text.count("\n", self._at, error.pos)
            raise ParseError(
                line, f"not valid JSON: {_cause(error)} (column {error.colno})"
            ) from None
        except RecursionError:
            raise ParseError(self._line, TOO_DEEP) from None
        if end - self._at > MAX_JOB_CHARACTERS:
            raise ParseError(self._line, TOO_LONG)
        written = _Written(self._text[self._at : end], self._line)
        self._move(end)
        if self._saw_duplicate or written.text.count("[") + written.text.count("{") > MAX_DEPTH:
            yield from islice(written.flaws(), MAX_PROBLEMS + 1)
        yield RawJob(fields, written.line_of)

    def _object(self, pairs: list[tuple[str, object]]) -> dict[str, object]:
        fields = dict(pairs)
        self._saw_duplicate |= len(fields) < len(pairs)
        return fields

    def _next(self) -> str:
        """The next character that is not space, or nothing at the end."""
        if space := _SPACE.match(self._text, self._at):
            self._move(space.end())
        return self._text[self._at : self._at + 1]

    def _take(self, sign: str) -> bool:
        found = self._next() == sign
        self._at += found
        return found

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to


@dataclass
class _Written:
    """The text of one job, known to be valid JSON."""

    text: str
    line: int

    def line_of(self, path: Path) -> int:
        while path and path not in self._lines:
            path = path[:-1]
        return self._lines.get(path, self.line)

    def flaws(self) -> Iterator[ParseError]:
        seen: dict[Path, int] = {}
        for path, line in self._places():
            if path in seen:
                yield duplicate(path, line, seen[path])
                seen = {old: at for old, at in seen.items() if old[: len(path)] != path}
            seen[path] = line

    @cached_property
    def _lines(self) -> dict[Path, int]:
        return dict(self._places())

    def _places(self) -> Iterator[tuple[Path, int]]:
        """Each key and each item of a list, with its line."""
        path: list[str | int] = []
        line, at_entry = self.line, False
        for token in _TOKEN.findall(self.text):
            if token == "\n":
                line += 1
                continue
            if token in ("]", "}"):
                path.pop()
            elif at_entry:
                path[-1] = path[-1] + 1 if isinstance(path[-1], int) else json.loads(token)
                yield tuple(path), line
            if token in ("[", "{"):
                path.append(-1 if token == "[" else "")
                if len(path) > MAX_DEPTH:
                    raise ParseError(line, TOO_DEEP)
            at_entry = token in ("[", "{", ",")
