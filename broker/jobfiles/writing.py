"""Writes jobs as YAML that reads back the same, and is safe on a terminal."""

from collections.abc import Mapping
from typing import Any

import yaml

from broker.model.base import Unquoted, typed


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    style = None
    # A block that keeps blank lines at its end would need an end-of-document mark.
    if not text.replace("\n", "").isprintable() or text.endswith("\n\n") or text.isspace():
        style = '"'
    elif "\n" in text:
        style = "|"
    elif not isinstance(typed(Unquoted(text)), str):
        style = "'"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _text)


def as_yaml(value: object) -> str:
    text = _dump(value, allow_unicode=True)
    return text if text.replace("\n", "").isprintable() else _dump(value, allow_unicode=False)


def as_yaml_item(job: Mapping[str, Any]) -> str:
    """Items written one after another make a list."""
    return as_yaml([job])


def _dump(value: object, *, allow_unicode: bool) -> str:
    return yaml.dump(
        value, Dumper=_Dumper, sort_keys=False, allow_unicode=allow_unicode, width=2**30
    )
