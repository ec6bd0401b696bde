"""`broker jobs`, `status` and `wait`."""

import io
import sys
from collections.abc import Sequence
from itertools import islice

import click

from broker.cli.options import connect, json_option, redis_url_option, timeout_option
from broker.cli.output import json_line, say
from broker.cli.selecting import (
    JobFilter,
    filter_options,
    id_argument,
    ids_argument,
    latest_option,
    require_ids_or_filter,
)
from broker.cli.views import TABLE_ROWS, show_details, show_jobs


@click.command()
@ids_argument
@latest_option
@filter_options(default_owner="every owner")
@click.option(
    "--csv", "as_csv", is_flag=True, help="Print CSV, with params and results as columns."
)
@json_option
@redis_url_option
def jobs(
    job_ids: Sequence[str],
    job_filter: JobFilter,
    as_csv: bool,
    as_json: bool,
    redis_url: str | None,
) -> None:
    """List jobs, oldest first.

    Give ids or filters to list only some jobs. The table shows the newest 100 jobs, while --json
    and --csv print all of them.

    \b
    Examples:
      broker jobs --state queued --state running
      broker jobs --owner "$USER" --group lr-sweep --csv > results.csv
    """
    if as_csv and as_json:
        raise click.UsageError("Give --csv or --json, but not both.")
    client, newest_first = connect(redis_url), not (as_json or as_csv)
    if job_ids:
        from broker.model.records import Job

        require_ids_or_filter(job_ids, job_filter)
        if job_filter.latest:
            job_ids = [job.id for job in client.latest_retries(job_ids)]
        named = job_ids[::-1] if newest_first else job_ids
        rows = (client.status(each).model_dump(include=set(Job.model_fields)) for each in named)
    else:
        rows = (job.model_dump() for job in job_filter.jobs(client, newest_first=newest_first))
    if as_csv:
        from broker.cli.export import write_csv

        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        write_csv(rows, sys.stdout)
    elif as_json:
        show_jobs(rows, as_json)
    else:
        newest = list(islice(rows, TABLE_ROWS))
        show_jobs(reversed(newest), as_json)
        if not newest:
            say("No jobs match." if job_filter else "There are no jobs.")
        elif next(rows, None):
            say(
                f"These are the newest {TABLE_ROWS} jobs. Use --json or --csv to print all of them."
            )


@click.command()
@id_argument
@json_option
@redis_url_option
def status(job_id: str, as_json: bool, redis_url: str | None) -> None:
    """Show a job's spec, attempts and timeline, and why it waits.

    The first few characters of the ID are enough, if no other job's id starts with them.

    \b
    Examples:
      broker status 3f9c
      broker status 3f9c --json
    """
    job = connect(redis_url).status(job_id)
    row = job.model_dump() | {"timeline": [event.as_dict() for event in job.timeline]}
    if as_json:
        sys.stdout.write(json_line(row))
    else:
        show_details(row)


@click.command()
@ids_argument
@latest_option
@filter_options(default_owner="every owner")
@timeout_option
@json_option
@redis_url_option
def wait(
    job_ids: Sequence[str],
    job_filter: JobFilter,
    timeout: float | None,
    as_json: bool,
    redis_url: str | None,
) -> None:
    """Wait for jobs to end, and print how they ended.

    The exit code is 0 only if every job succeeded. Ctrl-C leaves the jobs running.

    \b
    Examples:
      broker wait 3f9c a41b
      broker wait --group lr-sweep --latest --timeout 10m --json
    """
    from broker.cli.following import JobWaiter

    require_ids_or_filter(job_ids, job_filter)
    client = connect(redis_url)
    waiter = JobWaiter(latest=job_filter.latest)
    if job_ids:
        waiter.follow(client, job_ids, timeout, as_json)
    else:
        waiter.follow_selected(client, job_filter, timeout, as_json)
