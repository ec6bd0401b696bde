"""The table of `broker jobs`: which jobs it shows, and columns that fit the screen."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from rich.cells import cell_len, set_cell_size

from broker.cli.output import printable
from broker.cli.selecting import JobFilter
from broker.cli.views import SHORT_ID, TABLE_ROWS
from broker.client import Client
from broker.model.records import ACTIVE_STATES, END_STATES, STATES, Job
from broker.query.comparing import Sort, as_cell, differing_params, result_fields, value_of

MIN_WIDTH = 100
_GAP = 2
_MAX_CELL = 20
_MIN_NOTE = 12
_KINDS = (ACTIVE_STATES, {"submitted", "queued"}, END_STATES)

_Column = tuple[str, list[str]]


def daily_jobs(client: Client, job_filter: JobFilter) -> tuple[list[Job], bool]:
    """The newest active, waiting and ended jobs, in that order, and whether there are more."""
    for state in set(job_filter.states) - set(STATES):
        next(replace(job_filter, states=[state]).jobs(client))  # Raises, with a suggestion.
    kinds, seen = [], set[str]()
    for kind in _KINDS:
        states = [state for state in job_filter.states or STATES if state in kind]
        jobs = replace(job_filter, states=states).jobs(client, newest_first=True) if states else ()
        kinds.append([job for job in islice(jobs, TABLE_ROWS + 1) if job.id not in seen])
        seen.update(job.id for job in kinds[-1])
    active, waiting, ended = kinds
    active = active[:TABLE_ROWS]
    room = TABLE_ROWS - len(active)
    # A long queue must not hide the jobs that have just ended.
    waiting = waiting[: max(room - len(ended), room // 2)]
    ended = ended[: room - len(waiting)]
    shown = [job for kind in (active, waiting, ended) for job in reversed(kind)]
    return shown, len(seen) > len(shown)


def sorted_jobs(jobs: Iterable[Job], sort: Sort) -> Iterator[Job]:
    # As JSON, which takes a fraction of a model's memory.
    valued = ((job.model_dump_json(), value_of(job, sort.field)) for job in jobs)
    return map(Job.model_validate_json, sort.order(valued))


def table_lines(
    jobs: Sequence[Job], gpus: Mapping[str, str], width: int, *, compare: bool, first: str = ""
) -> tuple[list[str], int]:
    """Its lines, and how many columns had no room. `compare` adds params and results.

    `first` is the field that must be among them.
    """
    now = time.time()
    labels = {"NAME": [job.name or "" for job in jobs], "OWNER": [job.owner for job in jobs]}
    if not compare:
        labels["NAME"] = [job.name or job.group or "" for job in jobs]
    columns = [
        ("ID", [job.id[:SHORT_ID] for job in jobs]),
        *(each for each in labels.items() if not compare or len(set(each[1])) > 1),
        ("STATE", [job.state + (" (stale)" if job.stale else "") for job in jobs]),
        ("GPUS", [gpus.get(job.id, "") for job in jobs]),
        ("AGE", [_span(job.queued_at, now) for job in jobs]),
        ("RUN", [_span(job.started_at, job.ended_at or now) for job in jobs]),
    ]
    columns = [_cut(each, _MAX_CELL) for each in columns if any(each[1])]
    room = width - sum(map(_width, columns))
    fields = _compared_fields(jobs) if compare else []
    compared = {field: _cut(_compared(jobs, field), _MAX_CELL) for field in fields}
    fitting = set()
    for field in sorted(fields, key=lambda field: field != first):
        if _width(compared[field]) <= room or field == first:
            fitting.add(field)
            room -= _width(compared[field])
    columns += [compared[field] for field in fields if field in fitting]
    notes = [_note(job, with_params=not compare) for job in jobs]
    if any(notes) and room >= _MIN_NOTE:
        columns.append(_cut(("NOTE", notes), room))
    padded = [
        [set_cell_size(cell or "-", _width(each)) for cell in (each[0], *each[1])]
        for each in columns
    ]
    return ["".join(line).rstrip() for line in zip(*padded, strict=True)], len(fields) - len(
        fitting
    )


def _compared_fields(jobs: Sequence[Job]) -> list[str]:
    names = differing_params(job.params for job in jobs) if jobs[1:] else jobs[0].params
    return [*(f"params.{name}" for name in names), *result_fields(jobs)]


def _compared(jobs: Sequence[Job], field: str) -> _Column:
    return field.removeprefix("params."), [as_cell(value_of(job, field)) for job in jobs]


def _note(job: Job, *, with_params: bool) -> str:
    params = " ".join(map("=".join, job.params.items())) if with_params else ""
    cause = job.reason if job.state == "queued" else job.message or job.reason
    return "; ".join(filter(None, [cause, params]))


def _span(start: float | None, end: float) -> str:
    if start is None:
        return ""
    minutes, seconds = divmod(max(int(end - start), 0), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 24:
        return f"{hours // 24}d{hours % 24}h"
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"


def _cut(column: _Column, width: int) -> _Column:
    def cut(text: str) -> str:
        text = printable(text[: 4 * width])
        return text if cell_len(text) <= width else set_cell_size(text, width - 3) + "..."

    return cut(column[0]), list(map(cut, column[1]))


def _width(column: _Column) -> int:
    return max(map(cell_len, (column[0], *column[1]))) + _GAP
