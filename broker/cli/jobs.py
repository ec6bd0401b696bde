"""`broker jobs`, `status` and `wait`."""

import io
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial

import click

from broker.cli.options import connect, json_option, redis_url_option, timeout_option
from broker.cli.output import json_line
from broker.cli.selecting import (
    JobFilter,
    filter_options,
    id_argument,
    ids_argument,
    latest_option,
    require_ids_or_filter,
)
from broker.cli.views import show_details, show_jobs

_MAX_HOLDERS = 10


@click.command()
@ids_argument
@latest_option
@filter_options(default_owner="every owner")
@click.option("--mine", is_flag=True, help="Select your own jobs.")
@click.option(
    "--sort",
    metavar="FIELD",
    help="Sort by result.KEY or params.NAME, lowest first. With - in front, highest first.",
)
@click.option("--watch", is_flag=True, help="Show the table anew as it changes, until Ctrl-C.")
@click.option(
    "--csv", "as_csv", is_flag=True, help="Print CSV, with params and results as columns."
)
@json_option
@redis_url_option
def jobs(
    job_ids: Sequence[str],
    job_filter: JobFilter,
    mine: bool,
    sort: str | None,
    watch: bool,
    as_csv: bool,
    as_json: bool,
    redis_url: str | None,
) -> None:
    """List jobs.

    Give ids or filters to list only some jobs. The table has up to 100 jobs, with the active ones
    first, and compares the params and results of a --group. --json and --csv print all the jobs,
    oldest first.

    \b
    Examples:
      broker jobs --mine --watch
      broker jobs --group lr-sweep --sort result.loss
      broker jobs --mine --group lr-sweep --csv > results.csv
    """
    if as_csv + as_json + watch > 1:
        both = "Give --csv or --json, but not both." if as_csv and as_json else ""
        raise click.UsageError(both or "--watch shows a table, so it takes no --csv or --json.")
    if mine and job_filter.owner:
        raise click.UsageError("Give --mine or --owner, but not both.")
    from broker.cli.job_list import JobList

    client = connect(redis_url)
    job_filter = replace(job_filter, owner=client.owner) if mine else job_filter
    if job_ids:
        require_ids_or_filter(job_ids, job_filter)
    listing = JobList(client, job_ids, job_filter, sort)
    if as_csv:
        from broker.cli.export import write_csv

        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        write_csv((job.model_dump() for job in listing.all()), sys.stdout)
    elif as_json:
        show_jobs((job.model_dump() for job in listing.all()), as_json)
    else:
        listing.show_table(redis_url, watch=watch)


@click.command()
@id_argument
@json_option
@redis_url_option
def status(job_id: str, as_json: bool, redis_url: str | None) -> None:
    """Show a job's spec, attempts and timeline, and why it waits.

    The first few characters of the ID are enough, and so is the job's name, if they are unique.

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
        from broker.cli.reading import run_with_reader
        from broker.query.holdings import holders_in_the_way

        holders = run_with_reader(redis_url, partial(holders_in_the_way, job=job))
        show_details(row, list(map(asdict, holders[:_MAX_HOLDERS])))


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

    The exit code is 0 only if every job succeeded or was skipped. Ctrl-C leaves the jobs running.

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
