"""Reads raw jobs from JSON and JSON Lines.

The standard library parses. It keeps no positions, so once something is wrong with a job, the YAML
reader finds the line: JSON is YAML too.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from broker.jobfiles.limits import MAX_JOB_CHARACTERS, TOO_LONG
from broker.jobfiles.raw_jobs import RawJob
from broker.model.base import Unquoted
from broker.model.job import MAX_JOB_BYTES
from broker.model.problems import ParseError, Path
from broker.yaml_reader import MAX_DEPTH, TOO_DEEP, YamlNode, locate

# Files that were joined end to end have a byte order mark between their jobs.
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_WINDOW_STEP = 128 * 1024
_WINDOW = MAX_JOB_CHARACTERS + 2 * _WINDOW_STEP


def is_json_line(line: str) -> bool:
    """Whether the line is one whole object."""
    try:
        return line.startswith("{") and isinstance(json.loads(line, parse_int=str), dict)
    except (ValueError, RecursionError):
        return False


def json_lines_jobs(lines: Iterable[str]) -> Iterator[RawJob | ParseError]:
    """A mistake on one line does not stop the reading of the next."""
    parser = _Parser()
    for number, line in enumerate(lines, 1):
        if line == "\n":
            continue
        try:
            yield from parser.jobs(line.removesuffix("\n"), number)
        except ParseError as error:
            yield error


def json_jobs(text: str) -> Iterator[RawJob | ParseError]:
    """Jobs and lists of jobs, one after another, as jq prints them."""
    return _Parser().jobs(text, 1)


def _cause(error: json.JSONDecodeError) -> str:
    found = error.doc[error.pos : error.pos + 1]
    if found in ("]", "}") and error.doc[: error.pos].rstrip().endswith(","):
        return f"a comma before {found}"
    if found in ("#", "/"):
        return "it has no comments"
    return error.msg[0].lower() + re.sub("( starting)? at$", "", error.msg[1:])


def _is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(each, levels - 1) for each in inner)


class _Parser:
    """Decodes one job at a time, so that a long list is never in memory whole."""

    def __init__(self) -> None:
        self._decoder = json.JSONDecoder(
            parse_int=Unquoted,
            parse_float=Unquoted,
            parse_constant=Unquoted,
            object_pairs_hook=self._object,
        )
        self._saw_duplicate = False
        self._text, self._at, self._line = "", 0, 1
        self._window_start, self._window = 0, ""

    def jobs(self, text: str, first_line: int) -> Iterator[RawJob | ParseError]:
        self._text, self._at, self._line = text, 0, first_line
        self._window_start, self._window = 0, text[:_WINDOW]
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
        fields, end = self._decode()
        text, line = self._text[self._at : end], self._line
        if text.count("[") + text.count("{") > MAX_DEPTH and _is_deeper(fields, MAX_DEPTH):
            raise ParseError(line, TOO_DEEP)
        if self._saw_duplicate:
            found = locate(text, line)[1] if len(text) <= MAX_JOB_BYTES else []
            yield from found or [ParseError(line, "this job has a duplicate key")]
        self._move(end)
        yield RawJob(fields, _JobText(text, line).line_of, size=len(text))

    def _decode(self) -> tuple[object, int]:
        """The next value and its end. The decoder sees only a window, which bounds its memory."""
        if self._at - self._window_start > _WINDOW_STEP:
            self._window_start, self._window = self._at, self._text[self._at : self._at + _WINDOW]
        start = self._at - self._window_start
        try:
            fields, end = self._decoder.raw_decode(self._window, start)
        except json.JSONDecodeError as error:
            is_cut = self._window_start + len(self._window) < len(self._text)
            unclosed = error.msg.startswith("Unterminated string")
            if is_cut and (unclosed or error.pos - start > MAX_JOB_CHARACTERS):
                raise ParseError(self._line, TOO_LONG) from None
            at = self._window_start + error.pos
            line = self._line + self._text.count("\n", self._at, at)
            column = at - self._text.rfind("\n", 0, at)
            raise ParseError(line, f"not valid JSON: {_cause(error)} (column {column})") from None
        except RecursionError:
            raise ParseError(self._line, TOO_DEEP) from None
        if end - start > MAX_JOB_CHARACTERS:
            raise ParseError(self._line, TOO_LONG)
        return fields, self._window_start + end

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
class _JobText:
    """The JSON of one job, which starts on `line`."""

    text: str
    line: int

    def line_of(self, path: Path) -> int:
        # The YAML reader is slow, so in a job of this size the field's name has to do.
        if not path or "\n" not in self.text or len(self.text) > MAX_JOB_BYTES:
            return self.line
        return self._root.line_of(path)

    @cached_property
    def _root(self) -> YamlNode:
        return locate(self.text, self.line)[0]
