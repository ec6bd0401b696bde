"""Reads what the dashboard shows of jobs: a row for each in a list, and all about one."""

import json
from collections.abc import Sequence
from itertools import islice

from broker.jobfiles import as_yaml
from broker.model.records import Job, JobDetails
from broker.query.comparing import as_cell, flattened
from broker.query.holdings import holders_in_the_way, read_gpus
from broker.query.jobs import JobReader
from broker.store.connection import Connection
from broker.store.contexts import read_contexts
from broker.store.job_record import JobRecord
from broker.types import Json

_MAX_HOLDERS = 20
_MAX_JOBS_OF_A_HOLDER = 8
_MAX_RESULTS = 4
_MAX_CELL = 60


async def read_rows(
    connection: Connection, reader: JobReader, jobs: Sequence[Job], stored: Sequence[JobRecord]
) -> list[Json]:
    """`stored` has the records of those of the jobs that have been admitted."""
    gpus = await read_gpus(reader, stored)
    untaken = await _why_untaken(connection) if any(map(_is_untaken, jobs)) else {}
    return [
        job.model_dump(exclude={"result"})
        | {"gpus": gpus.get(job.id), "results": _brief_results(job)}
        | (untaken if _is_untaken(job) else {})
        for job in jobs
    ]


async def read_job(connection: Connection, reader: JobReader, job: JobDetails) -> Json:
    stored = await reader.stored([job.id])
    [row] = await read_rows(connection, reader, [job], stored)
    # As text, because JavaScript would round a large integer.
    result = None if job.result is None else json.dumps(job.result, ensure_ascii=False)
    return row | {
        "spec": as_yaml(job.spec),
        "result": result,
        "ranks": job.spec.get("num_nodes", 1),
        "timeline": [each.model_dump(exclude={"result"}) for each in job.timeline],
        "failed_ranks": {
            str(each.attempt): each.rank
            for record in stored
            for each in record.attempts
            if each.outcome in ("failed", "interrupted")
        },
        "holders": await _holders(connection, reader, job),
    }


def _is_untaken(job: Job) -> bool:
    return job.state == "submitted" and not job.reason


async def _why_untaken(connection: Connection) -> Json:
    if any(each.lease for each in (await read_contexts(connection)).values()):
        return {"message": "no worker has taken it yet"}
    return {"message": "no worker is running, so nobody has taken it yet"}


def _brief_results(job: Job) -> list[tuple[str, str]]:
    return [
        (field.removeprefix("result").removeprefix(".")[:_MAX_CELL], as_cell(value)[:_MAX_CELL])
        for field, value in islice(flattened(job.result), _MAX_RESULTS)
    ]


async def _holders(connection: Connection, reader: JobReader, job: JobDetails) -> list[Json]:
    holders = (await holders_in_the_way(connection, reader, job))[:_MAX_HOLDERS]
    ids = [id for each in holders for id in each.job_ids[:_MAX_JOBS_OF_A_HOLDER]]
    names = {each.id: each.name for each in await reader.briefly(ids)}
    return [
        {
            "owner": each.owner,
            "gpus": each.gpus,
            "jobs": [(id, names.get(id)) for id in each.job_ids[:_MAX_JOBS_OF_A_HOLDER]],
            "more": len(each.job_ids[_MAX_JOBS_OF_A_HOLDER:]),
        }
        for each in holders
    ]
