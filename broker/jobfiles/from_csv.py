"""Reads rows from CSV and TSV, as spreadsheets save them. A cell keeps the text that it has."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from broker.jobfiles.limits import MAX_JOB_CHARACTERS
from broker.model.base import NOT_A_VARIABLE, is_variable
from broker.model.problems import MAX_PROBLEMS, ParseError

_SEPARATORS = ",;\t|"
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)
_HEAD_LINES = 100


class Row(NamedTuple):
    """One row's values by their headings, and the line on which the row starts."""

    line: int
    values: dict[str, str]


def csv_rows(lines: Iterator[str], usual_separator: str) -> Iterator[Row | ParseError]:
    head = list(islice(lines, _HEAD_LINES))
    separators = usual_separator + _SEPARATORS
    if head and (declared := _DECLARATION.fullmatch(head[0])) and declared[1] not in '"\n':
        head[0], separators = "\n", declared[1]
    start, separator = _find_headings(head, separators)
    first = head[start] if head else ""
    # Someone who types `LR, SEED` types `0.1, 7` too.
    spaced = separator != " " and first.count(separator) == first.count(f"{separator} ") > 0
    records = _records(chain(head[start:], lines), start + 1, separator, spaced)
    line, headings = next(records, (1, []))
    headings = [heading.strip() for heading in headings]
    if errors := list(islice(_heading_errors(headings, line), MAX_PROBLEMS + 1)):
        yield from errors
        return
    while headings and not headings[-1]:
        headings.pop()
    for line, cells in records:
        yield _row(line, cells, headings)


def _find_headings(head: list[str], separators: str) -> tuple[int, str]:
    """The index of their line, and the separator. Rows of one cell above them are a title."""
    written = [index for index, line in enumerate(head) if line.strip(separators + ' "\n')]
    for count, index in enumerate(written[:5]):
        for separator in separators:
            cells = _filled(head[index], separator)
            if len(cells) < 2 or not all(map(is_variable, cells)):
                continue
            if all(len(_filled(head[above], separator)) < 2 for above in written[:count]):
                if count and is_variable(head[written[0]].strip(' "\n')):
                    raise ParseError(
                        written[0] + 1,
                        "this may be a title, or the heading of the only column. Remove a title; "
                        f"otherwise put quotes around line {index + 1}",
                    )
                return index, separator
    return (written[0], max(separators, key=head[written[0]].count)) if written else (0, ",")


def _filled(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=separator != " "))
    except csv.Error:
        return []
    return [cell.strip() for cell in cells if cell.strip()]


def _records(
    lines: Iterable[str], first_line: int, separator: str, spaced: bool
) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with the line on which it starts."""
    line, size = first_line, 0

    def bounded() -> Iterator[str]:
        """Quotes let one row go on over any number of lines."""
        nonlocal size
        for text in lines:
            if (size := size + len(text)) > MAX_JOB_CHARACTERS + 1:
                limit = f"the limit of {MAX_JOB_CHARACTERS:,} characters"
                raise ParseError(line, f"the row is longer than {limit}, or a quote is open")
            yield text

    reader = csv.reader(bounded(), delimiter=separator, skipinitialspace=spaced, strict=True)
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line, size = first_line + reader.line_num, 0
    except csv.Error as error:
        if "field limit" in str(error):
            raise ParseError(
                line, "a cell is longer than a job may be, or a quote is open"
            ) from None
        raise ParseError(
            line, 'a cell that starts with " must end with one, and have any inside it doubled'
        ) from None


def _heading_errors(headings: list[str], line: int) -> Iterator[ParseError]:
    seen: dict[str, int] = {}
    for column, heading in enumerate(headings, 1):
        if heading and not is_variable(heading):
            message = f"{heading[:80]!r} cannot be a heading: {NOT_A_VARIABLE}"
            yield ParseError(
                line, f"column {column}: {message}. The first row must name the columns"
            )
        elif heading and seen.setdefault(heading, column) != column:
            yield ParseError(
                line,
                f"{heading}: is the heading of both column {seen[heading]} and column {column}",
            )


def _row(line: int, cells: list[str], headings: list[str]) -> Row | ParseError:
    if len(cells) < len(headings):
        missing = next(filter(None, headings[len(cells) :]))
        return ParseError(line, f"{missing}: the row ends before this column")
    if cells[: len(headings)] == headings:
        return ParseError(line, "the headings are repeated here. Remove this row")
    values = dict(zip(headings, cells, strict=False))
    if len(cells) > len(headings) or "" in values:
        values.pop("", None)
        for index, cell in enumerate(cells):
            if cell.strip() and not (index < len(headings) and headings[index]):
                advice = "Give it one, or put quotes around a cell that holds the separator"
                return ParseError(line, f"column {index + 1}: has a value but no heading. {advice}")
    return Row(line, values)
