"""Parsing a kubeconfig's YAML or JSON. Errors give a line's number and never its text."""

import codecs
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import yaml

_HINTS = {
    "\t": "Replace the tabs with spaces.",
    "\xa0": "Replace the no-break spaces with plain ones.",
    "```": "Remove the Markdown fence.",
}
_GENERAL_HINT = "Check the indentation, quotes and stray characters."


class Unreadable(Exception):
    def __init__(self, line: int, why: str) -> None:
        self.line = line
        self.why = why


class _Loader(yaml.SafeLoader):
    """Keeps `010`, `1.10`, `no` and dates as the text typed."""

    def construct_plain(self, node: yaml.ScalarNode) -> Any:
        with suppress(ValueError):
            value = json.loads(node.value)
            if json.dumps(value) == node.value:
                return value
        return node.value


for _tag in ("bool", "int", "float", "timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_plain)


def decode(content: bytes) -> str:
    """The text, less blanks at the ends of lines: PyYAML stumbles over a tab there."""
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise Unreadable(content.count(b"\n", 0, error.start) + 1, "it is not UTF-8") from None
    return "\n".join(line.rstrip(" \t\r") for line in text.split("\n"))


def parse(text: str) -> Any:
    """The first document, as in kubectl."""
    # JSON first: indented with tabs, it is no YAML to this parser.
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    try:
        return next(yaml.load_all(text, _Loader), None)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
    except (TypeError, ValueError, RecursionError):
        line = 1
    nearby = "\n".join(text.split("\n")[max(0, line - 2) : line])
    hint = next((hint for mark, hint in _HINTS.items() if mark in nearby), _GENERAL_HINT)
    raise Unreadable(line, f"it is not valid YAML or JSON. {hint}")


def line_of(text: str, place: Sequence[int | str]) -> int:
    """Where the value at this path of keys and indexes begins."""
    try:
        node = next(yaml.compose_all(text.expandtabs(), _Loader))
    except (yaml.YAMLError, RecursionError):
        return 1
    for step in place:
        if isinstance(node, yaml.MappingNode):
            node = {str(key.value): value for key, value in node.value}.get(str(step), node)
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            node = node.value[step]
    return int(node.start_mark.line) + 1
