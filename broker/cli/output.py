"""Prints messages, tables and JSON. Control codes in users' text are escaped here."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import click

Row = Mapping[str, Any]
Columns = Mapping[str, Callable[[Row], object]]
"""Each heading, and how to get its cell."""

# Control codes, line separators, the marks that reorder text, and halves of characters.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_JSON = json.JSONEncoder(separators=(",", ":"))


def printable(text: str) -> str:
    """One line, with anything that a terminal would obey spelt out."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def say(message: str) -> None:
    """For people, on stderr, where it never mixes with the data."""
    click.echo(printable(message), err=True)


def show(line: str = "") -> None:
    sys.stdout.write(printable(line) + "\n")


def json_line(row: Row) -> str:
    """In ASCII, which means the same in every locale and holds no control code."""
    return _JSON.encode(row) + "\n"


def show_rows(rows: Iterable[Row], columns: Columns, as_json: bool) -> None:
    if as_json:
        sys.stdout.writelines(map(json_line, rows))
    else:
        show_table(rows, columns)


def show_table(rows: Iterable[Row], columns: Columns, indent: str = "") -> None:
    """Nothing is cut or wrapped, so ids can be copied. A column with no value is left out."""
    cells = [[_cell(get(row)) for get in columns.values()] for row in rows]
    filled = [
        _padded([heading, *(cell or "-" for cell in column)])
        for heading, column in zip(columns, zip(*cells, strict=True), strict=False)
        if any(column)
    ]
    for line in zip(*filled, strict=True):
        show(indent + "  ".join(line).rstrip())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _cell(value: object) -> str:
    return "" if value is None else printable(str(value))


def _padded(column: Sequence[str]) -> list[str]:
    from rich.cells import cell_len

    width = max(map(cell_len, column))
    return [cell + " " * (width - cell_len(cell)) for cell in column]
