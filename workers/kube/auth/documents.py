"""Parsing a kubeconfig's YAML or JSON. Errors give a line's number and never its text."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import yaml

import broker.text
from broker.model.problems import ParseError
from broker.yaml_reader import load_yaml, locate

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
    try:
        text = broker.text.decode(content)
    except UnicodeDecodeError as error:
        raise Unreadable(content.count(b"\n", 0, error.start) + 1, "it is not UTF-8") from None
    return "\n".join(line.rstrip(" \t\r") for line in text.split("\n"))


def parse(text: str) -> Any:
    """The first document, as in kubectl."""
    # JSON first: indented with tabs, it is no YAML to this parser.
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    try:
        return load_yaml(text, _Loader, first_only=True)
    except ParseError as error:
        line = error.line or 1  # Its message could quote a token.
    except (TypeError, ValueError, RecursionError):
        line = 1
    nearby = "\n".join(text.split("\n")[max(0, line - 2) : line])
    hint = next((hint for mark, hint in _HINTS.items() if mark in nearby), _GENERAL_HINT)
    raise Unreadable(line, f"it is not valid YAML or JSON. {hint}")


def line_of(text: str, place: Sequence[int | str]) -> int:
    """Where the value at this path of keys and indexes begins."""
    return locate(text)[0].nearest(tuple(place)).value_line
