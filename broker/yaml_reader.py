"""YAML to drafts, built from the parser's events.

A loader would read `010` as 8 and `no` as false, let a later key win, hold the whole file's
jobs at once, and expand aliases without limit.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml
from yaml.reader import ReaderError

from broker.jobfiles.limits import (
    MAX_DEPTH,
    MAX_JOB_CHARACTERS,
    MAX_PROBLEMS,
    TOO_DEEP,
    TOO_LONG,
)
from broker.jobfiles.raw_jobs import ParseError, RawJob, duplicate, is_secret
from broker.model.base import Unquoted
from broker.model.problems import Path

_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

_STANDARD = "tag:yaml.org,2002:"
_KINDS = ("str", "int", "float", "bool", "null", "timestamp", "map", "seq", "set")
_TAGS = {None, "!", *(_STANDARD + kind for kind in _KINDS)}
_NULLS = {"", "~", "null", "Null", "NULL"}
_MIXED = "several YAML documents are a pipeline, in which each is one job and none is a list"


class _Node(NamedTuple):
    """`size` and `depth` are those with aliases expanded, which here they never are."""

    value: object
    line: int
    size: int
    depth: int
    children: dict[Any, "_Node"]
    text: str | None = None

    def line_of(self, path: Path) -> int:
        child = self.children.get(path[0]) if path else None
        return child.line_of(path[1:]) if child else self.line


def yaml_drafts(text: str) -> Iterator[RawJob | ParseError]:
    try:
        yield from _Builder(text).drafts()
    except yaml.MarkedYAMLError as error:
        raise _syntax_flaw(error, text) from None
    except ReaderError as error:
        line = text.count("\n", 0, max(0, text.find(chr(error.character)))) + 1
        raise ParseError(line, "not valid YAML: it holds a control character") from None


def _syntax_flaw(error: yaml.MarkedYAMLError, text: str) -> ParseError:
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
    elif ":\xa0" in text[: mark.index + 2]:
        message += ". A colon is followed by a no-break space, which must be a plain one"
    elif "mapping values" in message:
        message += ". Check the indentation, and put quotes around text that holds ': '"
    elif error.context_mark and error.context_mark.line != mark.line:
        message += f", {error.context} that starts on line {error.context_mark.line + 1}"
    return ParseError(mark.line + 1, message)


class _Builder:
    def __init__(self, text: str) -> None:
        self._parser: Any = _Parser(text)
        self._anchors: dict[str, _Node] = {}
        self._flaws: list[ParseError] = []

    def drafts(self) -> Iterator[RawJob | ParseError]:
        is_list = False
        for place, event in enumerate(self._documents()):
            is_list |= isinstance(event, yaml.SequenceStartEvent)
            if place and is_list:
                raise ParseError(_line(event), _MIXED)
            for start in self._until_end() if is_list else [event]:
                job = self._node(start, ())
                yield from self._flaws
                self._flaws.clear()
                yield RawJob(job.value, job.line_of, is_document=not is_list)

    def _documents(self) -> Iterator[Any]:
        """The first event of each that is not empty."""
        while event := self._parser.get_event():
            if isinstance(event, yaml.NodeEvent) and not _is_null(event):
                yield event

    def _until_end(self) -> Iterator[Any]:
        while not isinstance(event := self._parser.get_event(), yaml.CollectionEndEvent):
            yield event

    def _node(self, event: Any, path: Path) -> _Node:
        line = _line(event)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                alias = "*..." if is_secret(path) else f"*{event.anchor!s:.80}"
                message = f"{alias} names no anchor that is complete by then"
                raise ParseError(line, f"{message}. If it is text, put quotes around it", path)
            return self._anchors[event.anchor]._replace(line=line)
        if event.tag not in _TAGS:
            tag = "!..." if is_secret(path) else str(event.tag).replace(_STANDARD, "!!")[:80]
            self._note(
                ParseError(line, f"unknown tag {tag}. If it is text, put quotes around it", path)
            )
        if isinstance(event, yaml.ScalarEvent):
            text = event.value
            value = text if event.style or event.tag == _STANDARD + "str" else Unquoted(text)
            node = _Node(None if _is_null(event) else value, line, len(text) + 1, 0, {}, text)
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

    def _list(self, line: int, path: Path) -> _Node:
        items: dict[int, _Node] = {}
        size = 1
        for index, event in enumerate(self._until_end()):
            items[index] = self._node(event, (*path, index))
            size = _within_limit(size + items[index].size, line)
        # No list of ours holds nulls, so in `command: [ls, ~]` the sign is an argument.
        values = [item.value or item.text or item.value for item in items.values()]
        return _Node(values, line, size, _depth_around(items), items)

    def _map(self, line: int, path: Path) -> _Node:
        own: dict[str, _Node] = {}
        written = 0
        for event in self._until_end():
            key = self._node(event, (*path, "?")).text
            if key is None:
                raise ParseError(
                    _line(event), "a key must be text. Put quotes around {{ and }}", path
                )
            node = self._node(self._parser.get_event(), (*path, key))._replace(line=_line(event))
            written = _within_limit(written + len(key) + node.size, line)
            if key in own:
                self._note(duplicate((*path, key), node.line, own[key].line))
            else:
                own[key] = node
        merged = _merged(own.pop("<<"), path) if "<<" in own else {}
        entries = merged | own
        size = 1 + sum(len(key) + node.size for key, node in entries.items())
        values = {key: node.value for key, node in entries.items()}
        return _Node(values, line, size, _depth_around(entries), entries)

    def _note(self, flaw: ParseError) -> None:
        if len(self._flaws) <= MAX_PROBLEMS:
            self._flaws.append(flaw)


def _merged(node: _Node, path: Path) -> dict[str, _Node]:
    """What a merge key brings. Of several maps, the first wins."""
    maps = list(node.children.values()) if isinstance(node.value, list) else [node]
    if not all(isinstance(each.value, dict) for each in maps):
        raise ParseError(node.line, "<< takes a map, or a list of maps", path)
    return {key: child for each in reversed(maps) for key, child in each.children.items()}


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _is_null(event: yaml.Event) -> bool:
    if not isinstance(event, yaml.ScalarEvent):
        return False
    if event.tag:
        return event.tag == _STANDARD + "null"
    return not event.style and event.value in _NULLS


def _depth_around(children: dict[Any, _Node]) -> int:
    return 1 + max((child.depth for child in children.values()), default=0)


def _within_limit(size: int, line: int) -> int:
    if size > MAX_JOB_CHARACTERS:
        raise ParseError(line, f"{TOO_LONG}, with any aliases expanded")
    return size
