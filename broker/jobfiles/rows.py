"""Reads the file of `--rows`, which has one row for each job."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import PurePath
from tempfile import SpooledTemporaryFile

import orjson

from broker.jobfiles.files import checked_lines, open_text
from broker.jobfiles.formats import raw_jobs_in
from broker.jobfiles.from_csv import Row, csv_rows
from broker.jobfiles.from_json import json_lines_jobs
from broker.jobfiles.raw_jobs import RawJob
from broker.jobfiles.suspect_rows import suspect_rows
from broker.model.base import NOT_A_VARIABLE, as_text, is_variable
from broker.model.job import MAX_JOB_BYTES
from broker.model.matrix import MAX_JOBS
from broker.model.problems import ParseError

_IN_MEMORY_BYTES = 8 * 1024 * 1024
_MAX_SAMPLE_CELLS = 50_000


class Rows:
    """The rows of one file. They are read once, and kept on disk for every job file to use."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.count = 0
        self.columns: set[str] = set()
        self.longest = self._first = self._last = Row(0, {})
        self._spool = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 (see `close`)

    def close(self) -> None:
        self._spool.close()

    def load(self) -> Iterator[ParseError]:
        longest_bytes, has_errors = 0, False
        try:
            for row in _rows_in(self.path):
                if isinstance(row, ParseError):
                    has_errors = True
                    yield row
                    continue
                if not self.count:
                    self.columns, self._first = set(row.values), row
                elif odd := self.columns ^ row.values.keys():
                    yield ParseError(row.line, "must be in every row, or in none", (min(odd),))
                if self.count == MAX_JOBS:
                    raise ParseError(None, f"has more than the limit of {MAX_JOBS:,} rows")
                self.count, self._last = self.count + 1, row
                size = self._spool.write(orjson.dumps(row.values) + b"\n")
                if size > longest_bytes:
                    longest_bytes, self.longest = size, row
                if size > MAX_JOB_BYTES:
                    return  # Each job is checked with the longest row, and so will be refused.
            if not self.count and not has_errors:
                raise ParseError(None, "holds no rows")
        except ParseError as error:
            yield error

    def warnings(self) -> Iterator[ParseError]:
        """About rows that may not be meant as jobs. Call it only if `load` found no errors."""
        if self.count > 1:
            end = min(self.count - 1, 2 + _MAX_SAMPLE_CELLS // len(self.columns))
            sample = list(islice(self, 1, end))
            for line, message in suspect_rows(self._first, sample, self._last):
                yield ParseError(line, message)

    def __iter__(self) -> Iterator[dict[str, str]]:
        self._spool.seek(0)
        return map(orjson.loads, self._spool)


def _rows_in(path: str) -> Iterator[Row | ParseError]:
    suffix = PurePath(path).suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".numbers", ".parquet"):
        raise ParseError(None, "rows must be CSV, TSV or JSON Lines. Save it as CSV")
    if suffix in (".json", ".jsonl", ".ndjson"):
        yield from map(_json_row, raw_jobs_in(path))
        return
    with open_text(path) as stream:
        lines = checked_lines(stream)
        first = next(lines, "")
        lines = chain([first], lines)
        if first.lstrip().startswith(("{", "[{")):
            yield from map(_json_row, json_lines_jobs(lines))
        else:
            yield from csv_rows(lines, "\t" if suffix in (".tsv", ".tab") else ",")


def _json_row(raw_job: RawJob | ParseError) -> Row | ParseError:
    if isinstance(raw_job, ParseError):
        return raw_job
    if not isinstance(raw_job.fields, dict) or not raw_job.fields:
        return ParseError(raw_job.line_of(()), 'a row must be an object, such as {"LR": 0.1}')
    values = {}
    for name, given in raw_job.fields.items():
        value = as_text(given)
        if not is_variable(name):
            problem = NOT_A_VARIABLE
        elif not isinstance(value, str):
            problem = 'must be text, a number, true or false. Write "" for empty text'
        elif "\0" in value or value.encode(errors="replace").decode() != value:
            problem = "must be valid Unicode text, with no NUL character"
        else:
            values[name] = str(value)
            continue
        return ParseError(raw_job.line_of((name,)), problem, (name,))
    return Row(raw_job.line_of(()), values)
