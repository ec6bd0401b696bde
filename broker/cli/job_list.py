"""Reads and prints what `broker jobs` was asked for."""

import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from itertools import islice

import click

from broker.cli.job_table import MIN_WIDTH, daily_jobs, sorted_jobs, table_lines
from broker.cli.output import counted, say, show
from broker.cli.reading import run_with_reader
from broker.cli.selecting import JobFilter
from broker.cli.views import TABLE_ROWS
from broker.client import Client
from broker.model.records import Job
from broker.query.comparing import Sort, value_of
from broker.query.holdings import read_gpus
from broker.query.jobs import JobReader
from broker.store.connection import Connection

_WATCH_SECONDS = 2.0


class JobList:
    """The jobs with the given ids, or else those that the filter selects."""

    def __init__(
        self, client: Client, ids: Sequence[str], job_filter: JobFilter, sort: str | None
    ) -> None:
        self._client = client
        self._ids = ids
        self._filter = job_filter
        self._sort = None if sort is None else Sort.parse(sort)

    def all(self) -> Iterator[Job]:
        jobs = self._named() if self._ids else self._filter.jobs(self._client)
        return sorted_jobs(jobs, self._sort) if self._sort else jobs

    def show_table(self, redis_url: str | None, *, watch: bool) -> None:
        shown = None
        while True:
            jobs, notes = self._first_jobs()
            if sys.stdout.isatty() or jobs != shown:
                lines = self._lines(jobs, notes, redis_url) if jobs else []
                if watch and sys.stdout.isatty():
                    click.clear()
                    lines = lines[: max(shutil.get_terminal_size().lines - len(notes) - 1, 2)]
                for line in lines:
                    show(line)
                sys.stdout.flush()
                for note in notes:
                    say(note)
                shown = jobs
            if not watch:
                return
            time.sleep(_WATCH_SECONDS)

    def _named(self) -> Iterator[Job]:
        client, ids = self._client, self._ids
        for each in [job.id for job in client.latest_retries(ids)] if self._filter.latest else ids:
            yield Job(**client.status(each).model_dump(include=set(Job.model_fields)))

    def _first_jobs(self) -> tuple[list[Job], list[str]]:
        """Those for the table, and the notes to print under it."""
        if self._ids or self._sort:
            jobs = list(islice(rest := self.all(), TABLE_ROWS))
            has_more = next(rest, None) is not None
        else:
            jobs, has_more = daily_jobs(self._client, self._filter)
        if not jobs:
            return [], ["No jobs match." if self._filter else "There are no jobs."]
        notes = [f"These are {len(jobs)} of the jobs. Use --json or --csv to print all of them."]
        notes = notes if has_more else []
        if self._sort and value_of(jobs[0], self._sort.field) is None:
            notes.append(f"None of the jobs has a value for {self._sort.field}.")
        return jobs, notes

    def _lines(self, jobs: list[Job], notes: list[str], redis_url: str | None) -> list[str]:
        async def read(_: Connection, reader: JobReader) -> dict[str, str]:
            return await read_gpus(reader, await reader.stored([job.id for job in jobs]))

        gpus = run_with_reader(redis_url, read)
        width = max(shutil.get_terminal_size().columns if sys.stdout.isatty() else 0, MIN_WIDTH)
        first = self._sort.field if self._sort else ""
        compare = bool(self._filter.group or self._sort)
        lines, left_out = table_lines(jobs, gpus, width, compare=compare, first=first)
        if left_out:
            notes.append(f"There is no room for {counted(left_out, 'more column')}. Use --csv.")
        return lines
