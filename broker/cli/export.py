"""Jobs as CSV, with a column for each param and each top-level key of the results."""

import csv
import json
import re
from collections.abc import Iterable
from tempfile import TemporaryFile
from typing import TextIO

from broker.cli.output import Row, printable
from broker.errors import Refused

MAX_COLUMNS = 16_384
"""As many as a spreadsheet has."""

_FIXED = (
    *("id", "name", "owner", "key", "group", "state", "reason", "message", "context"),
    *("attempt", "exit_code", "queued_at", "started_at", "ended_at"),
)
_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
# Some spreadsheets take the full-width signs too.
_FORMULA = re.compile(r"\s*[-=+@\uff0d\uff1d\uff0b\uff20]")


def write_csv(jobs: Iterable[Row], output: TextIO) -> None:
    """The columns are known only after the last job, so the rows wait in a file."""
    found: dict[str, None] = dict.fromkeys(_FIXED)
    with TemporaryFile("w+", encoding="ascii") as spool:
        for job in jobs:
            row = _flat(job)
            found.update(dict.fromkeys(row))
            if len(found) > MAX_COLUMNS:
                raise Refused(
                    f"These jobs' params and results need over {MAX_COLUMNS:,} columns. "
                    "Select fewer jobs, or use --json."
                )
            spool.write(json.dumps(row) + "\n")
        extra = list(found)[len(_FIXED) :]
        columns = [*_FIXED, *sorted(extra, key=lambda name: name.startswith("result"))]
        writer = csv.writer(output, lineterminator="\n")
        writer.writerow(map(cell, columns))
        spool.seek(0)
        for row in map(json.loads, spool):
            writer.writerow([cell(row.get(name)) for name in columns])


def cell(value: object) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = "'" + text
    return "\n".join(map(printable, text.split("\n")))


def _flat(job: Row) -> dict[str, object]:
    row = {name: job[name] for name in _FIXED}
    row |= {f"params.{name}": value for name, value in job["params"].items()}
    if isinstance(job["result"], dict):
        row |= {f"result.{name}": value for name, value in job["result"].items()}
    elif job["result"] is not None:
        row["result"] = job["result"]
    return row
