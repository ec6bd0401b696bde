"""Reads YAML, with errors that name the line and the cause.

`YamlReader` is for the broker's own formats: job files and the worker config. `load_yaml` is for
formats whose rules are not ours to tighten: kubeconfigs and the output of pod templates.
"""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import yaml
from yaml.reader import ReaderError

from broker.model.base import Unquoted
from broker.model.problems import MAX_PROBLEMS, ParseError, Path, is_secret

MAX_DEPTH = 32
TOO_DEEP = f"lists and maps are nested more than {MAX_DEPTH} deep"

_SafeLoader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

_STANDARD = "tag:yaml.org,2002:"
_KINDS = ("str", "int", "float", "bool", "null", "timestamp", "map", "seq", "set")
_TAGS = {None, "!", *(_STANDARD + kind for kind in _KINDS)}
_NO_CHILDREN: dict[Any, "YamlNode"] = {}
_NULLS = {"", "~", "null", "Null", "NULL"}
# JSON allows these. YAML refuses them, or counts them as line breaks.
_ONLY_IN_JSON = re.compile(r"\\u[dD]|[\t\x7f-\x9f\u2028\u2029\ufffe\uffff]")


class YamlNode(NamedTuple):
    """A value, and where it was written. `size` and `depth` count each alias as expanded."""

    value: object
    line: int
    """In a map, this is the line of its key."""
    value_line: int
    children: dict[Any, "YamlNode"]
    size: int = 0
    depth: int = 0
    text: str | None = None

    def nearest(self, path: Path) -> "YamlNode":
        """The node at `path`, or else the innermost one on the way there."""
        child = self.children.get(path[0]) if path else None
        return child.nearest(path[1:]) if child else self

    def line_of(self, path: Path) -> int:
        return self.nearest(path).line


def load_yaml(text: str, loader: Any = _SafeLoader, *, first_only: bool = False) -> Any:
    """The value as a PyYAML loader makes it. `first_only` ignores any later documents."""
    try:
        return next(yaml.load_all(text, loader), None) if first_only else yaml.load(text, loader)
    except (yaml.MarkedYAMLError, ReaderError) as error:
        raise _syntax_error(error, text) from None


def locate(text: str, first_line: int = 1) -> tuple[YamlNode, list[ParseError]]:
    """The lines of the values, and any duplicate keys, in JSON or YAML that was read another way.

    It never raises. In text that it cannot read, everything is on the first line.
    """
    reader = YamlReader(_ONLY_IN_JSON.sub(" ", text), first_line=first_line)
    with suppress(ParseError, StopIteration):
        return reader.read(next(reader.documents())), reader.take_errors()
    return YamlNode(None, first_line, first_line, {}), []


class _TextStream:
    """Hands text to the parser in pieces, which would otherwise copy all of it."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0

    def read(self, size: int = 4096, /) -> str:
        self._at += size
        return self._text[self._at - size : self._at]


class YamlReader:
    """Builds values from the parser's events. Scalars keep the text that was typed.

    A PyYAML loader would read `010` as 8 and `no` as false, let a duplicate key win, hold all of a
    long list at once, and expand aliases without limit.
    """

    def __init__(self, text: str, *, max_size: float = math.inf, first_line: int = 1) -> None:
        self._text = text
        self._first_line = first_line
        self._max_size = max_size
        self._events: Iterator[Any] = self._parse()
        self._anchors: dict[str, YamlNode] = {}
        self._errors: list[ParseError] = []
        self._outermost_line, self._written = first_line, 0

    def documents(self) -> Iterator[Any]:
        """The first event of each document that is not empty."""
        return (e for e in self._events if isinstance(e, yaml.NodeEvent) and not _is_null(e))

    def items(self) -> Iterator[Any]:
        """The first event of each item of the list or map that has just begun."""
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def line_of(self, event: Any) -> int:
        return int(event.start_mark.line) + self._first_line

    def take_errors(self) -> list[ParseError]:
        """The mistakes since the last call that did not stop the reading."""
        errors, self._errors = self._errors, []
        return errors

    def read(self, event: Any, path: Path = ()) -> YamlNode:
        """The whole value that begins with this event."""
        line = self.line_of(event)
        if not path:
            self._outermost_line, self._written = line, 0
        # Each list and map is measured too, but those around it may each be nearly full.
        self._written += len(getattr(event, "value", "")) + 1
        if self._written > self._max_size:
            self._within_limit(self._written, self._outermost_line)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                alias = "*..." if is_secret(path) else f"*{event.anchor!s:.80}"
                message = f"{alias} names no anchor that is defined before it"
                raise ParseError(line, f"{message}. If it is text, put quotes around it", path)
            return self._anchors[event.anchor]._replace(line=line)
        if event.tag not in _TAGS:
            tag = "!..." if is_secret(path) else str(event.tag).replace(_STANDARD, "!!")[:80]
            self._report(line, f"unknown tag {tag}. If it is text, put quotes around it", path)
        if isinstance(event, yaml.ScalarEvent):
            text = event.value
            typed = text if event.style or event.tag == _STANDARD + "str" else Unquoted(text)
            value = None if _is_null(event) else typed
            node = YamlNode(value, line, line, _NO_CHILDREN, len(text) + 1, 0, text)
        elif len(path) >= MAX_DEPTH:
            raise ParseError(line, TOO_DEEP)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = self._list(line, path)
        else:
            node = self._map(line, path)
        if node.depth > MAX_DEPTH:
            raise ParseError(line, TOO_DEEP)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _parse(self) -> Iterator[Any]:
        try:
            yield from yaml.parse(_TextStream(self._text), _SafeLoader)
        except (yaml.MarkedYAMLError, ReaderError) as error:
            raise _syntax_error(error, self._text) from None

    def _list(self, line: int, path: Path) -> YamlNode:
        items: dict[int, YamlNode] = {}
        size = 1
        for index, event in enumerate(self.items()):
            items[index] = self.read(event, (*path, index))
            size = self._within_limit(size + items[index].size, line)
        # No list of ours holds nulls, so in `command: [ls, ~]` the sign is an argument.
        values = [item.value or item.text or item.value for item in items.values()]
        return YamlNode(values, line, line, items, size, _depth_around(items))

    def _map(self, line: int, path: Path) -> YamlNode:
        own: dict[str, YamlNode] = {}
        written = 0
        for event in self.items():
            self._written -= 1  # A key counts as its length alone.
            key, key_line = self.read(event, (*path, "?")).text, self.line_of(event)
            if key is None:
                raise ParseError(key_line, "a key must be text. Put quotes around {{ and }}", path)
            node = self.read(next(self._events), (*path, key))._replace(line=key_line)
            written = self._within_limit(written + len(key) + node.size, line)
            if (first := own.setdefault(key, node)) is not node:
                message = f"duplicate key, first given on line {first.line}"
                self._report(key_line, message, (*path, key))
        merged = _merged(own.pop("<<"), path) if "<<" in own else {}
        entries = merged | own
        size = 1 + sum(len(key) + node.size for key, node in entries.items())
        values = {key: node.value for key, node in entries.items()}
        return YamlNode(values, line, line, entries, size, _depth_around(entries))

    def _report(self, line: int, message: str, path: Path) -> None:
        if len(self._errors) <= MAX_PROBLEMS:
            self._errors.append(ParseError(line, message, path))

    def _within_limit(self, size: int, line: int) -> int:
        if size > self._max_size:
            limit = f"the limit of {self._max_size:,} characters"
            raise ParseError(line, f"this is longer than {limit}, with any aliases expanded")
        return size


def _syntax_error(error: yaml.MarkedYAMLError | ReaderError, text: str) -> ParseError:
    if isinstance(error, ReaderError):
        line = text.count("\n", 0, max(0, text.find(chr(error.character)))) + 1
        return ParseError(line, "not valid YAML: it holds a control character")
    message = f"not valid YAML: {error.problem}"
    if not (mark := error.problem_mark):
        return ParseError(None, message)
    found = text[mark.index : mark.index + 1]
    if found == "\t":
        message = "not valid YAML: indent with spaces, not tabs"
    elif "cannot start any token" in message:
        message = f"not valid YAML: text that starts with {found} needs quotes"
    elif "nesting depth" in message:
        message = TOO_DEEP
    elif text.find(":\xa0", 0, mark.index + 2) >= 0:
        message += ". A colon is followed by a no-break space, which must be a plain one"
    elif "mapping values" in message:
        message += ". Check the indentation, and put quotes around text that holds ': '"
    elif error.context_mark and error.context_mark.line != mark.line:
        message += f", {error.context} that starts on line {error.context_mark.line + 1}"
    return ParseError(mark.line + 1, message)


def _merged(node: YamlNode, path: Path) -> dict[str, YamlNode]:
    """What a merge key brings. Of several maps, the first wins."""
    maps = list(node.children.values()) if isinstance(node.value, list) else [node]
    if not all(isinstance(each.value, dict) for each in maps):
        raise ParseError(node.line, "<< takes a map, or a list of maps", path)
    return {key: child for each in reversed(maps) for key, child in each.children.items()}


def _is_null(event: yaml.Event) -> bool:
    if not isinstance(event, yaml.ScalarEvent):
        return False
    if event.tag:
        return event.tag == _STANDARD + "null"
    return not event.style and event.value in _NULLS


def _depth_around(children: dict[Any, YamlNode]) -> int:
    return 1 + max((child.depth for child in children.values()), default=0)
