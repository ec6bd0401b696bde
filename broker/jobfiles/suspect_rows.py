"""Finds the rows of a spreadsheet that describe the other rows: units, and totals.

Such a row may be meant as a job after all, so it only earns a warning.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence

from broker.jobfiles.from_csv import Row

_Cells = Mapping[str, str]

_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_TOTAL = re.compile(r"(grand |sub)?(totals?|totale|summe|gesamt|合计|合計)\b[^_-]*", re.IGNORECASE)
# These are ordinary values too, as of a column POOLING.
_SUMMARY = re.compile(r"(sum|average|avg|mean|median|overall):?", re.IGNORECASE)
# What stands for a number in a real job.
_SETTING = re.compile(
    r"auto|none|null|default|all|full|max|off|no|false|nan|n/a|-?inf|\d+(\.\d+)?[a-z]+",
    re.IGNORECASE,
)
_MAX_SHOWN = 60


def suspect_rows(first: Row, between: Sequence[_Cells], last: Row) -> Iterator[tuple[int, str]]:
    """The line of each such row, and what to say of it. `between` may be only a sample."""
    has_units = _is_units(first.values, between or [last.values])
    if has_units:
        yield first.line, _warning(first, "units")
    above = between if has_units else [first.values, *between]
    if above and _is_totals(last.values, above):
        yield last.line, _warning(last, "totals")


def _is_units(row: _Cells, below: Sequence[_Cells]) -> bool:
    cells = [row[column].strip() for column in _numeric_columns(below)]
    return not any(map(_is_number, cells)) and any(
        cell and not _SETTING.fullmatch(cell) for cell in cells
    )


def _is_totals(row: _Cells, above: Sequence[_Cells]) -> bool:
    numeric = _numeric_columns(above)
    new = {
        column: cell.strip()
        for column, cell in row.items()
        if all(each[column].strip() != cell.strip() for each in above)
    }
    if any(map(_TOTAL.fullmatch, new.values())):
        return True
    has_gap = "" in new.values()
    sums = sum(_is_sum(row[column], [each[column] for each in above]) for column in numeric)
    if labels := {column for column, cell in new.items() if _SUMMARY.fullmatch(cell)}:
        is_capitalised = any(
            new[column].istitle() and all(each[column].islower() for each in above)
            for column in labels
        )
        return has_gap or is_capitalised or bool(labels & numeric) or (sums > 0 and len(above) > 2)
    # Seeds 1, 2 and 3 add up by chance.
    return (has_gap and sums > 0 and len(above) > 1) or (sums > 1 and len(above) > 2)


def _numeric_columns(rows: Sequence[_Cells]) -> set[str]:
    def is_numeric(column: str) -> bool:
        filled = [cell for each in rows if (cell := each[column].strip())]
        return bool(filled) and all(map(_is_number, filled))

    return set(filter(is_numeric, rows[0]))


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _is_sum(total: str, cells: Sequence[str]) -> bool:
    try:
        expected, *terms = (float(each.replace(",", ".")) for each in (total, *filter(None, cells)))
    except ValueError:
        return False
    return expected not in terms and math.isclose(expected, sum(terms), rel_tol=1e-3)


def _warning(row: Row, kind: str) -> str:
    shown = ", ".join(row.values.values())[:_MAX_SHOWN]
    return f"the row {shown!r} looks like {kind}, but it counts as a job. If it is none, remove it"
