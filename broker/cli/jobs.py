"""`broker jobs`, `status`, `wait` and `cancel`."""

import sys
from itertools import islice

import click

from broker.cli.options import connect, json_option, redis_url_option, timeout_option
from broker.cli.output import counted, json_line, say
from broker.cli.views import TABLE_ROWS, show_details, show_jobs

_ids_argument = click.argument("job_ids", nargs=-1, required=True, metavar="ID...")


@click.command()
@click.option("--owner", metavar="NAME", help="Only this owner's jobs. Default: everyone's.")
@click.option(
    "--state",
    "states",
    metavar="STATE",
    multiple=True,
    help="submitted, queued, starting, running, succeeded, failed, cancelled or rejected. "
    "Repeat it for several.",
)
@click.option("--group", metavar="NAME", help="Only the jobs of this group.")
@click.option("--context", metavar="NAME", help="Only the jobs placed in this context.")
@json_option
@redis_url_option
def jobs(
    owner: str | None,
    states: tuple[str, ...],
    group: str | None,
    context: str | None,
    as_json: bool,
    redis_url: str | None,
) -> None:
    """List jobs, oldest first.

    The table shows the newest 100; --json prints all.

    \b
    Examples:
      broker jobs --state queued --state running
      broker jobs --owner "$USER" --group lr-sweep --json
    """
    found = connect(redis_url).jobs(
        owner=owner,
        state=[state.strip().lower() for each in states for state in each.split(",")],
        group=group,
        context=context,
        newest_first=not as_json,
    )
    rows = (job.model_dump() for job in found)
    if as_json:
        show_jobs(rows, as_json)
        return
    newest = list(islice(rows, TABLE_ROWS))
    show_jobs(reversed(newest), as_json)
    if not newest:
        say("No jobs match." if owner or states or group or context else "There are no jobs.")
    elif next(rows, None):
        say(f"These are the newest {TABLE_ROWS}. --json prints all.")


@click.command()
@click.argument("job_id", metavar="ID")
@json_option
@redis_url_option
def status(job_id: str, as_json: bool, redis_url: str | None) -> None:
    """Show a job's spec, attempts and timeline, and why it waits.

    A unique start of the ID will do.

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
@_ids_argument
@timeout_option
@json_option
@redis_url_option
def wait(
    job_ids: tuple[str, ...], timeout: float | None, as_json: bool, redis_url: str | None
) -> None:
    """Wait for jobs to end, and print them as they ended.

    The exit code is 0 only if all succeeded. Ctrl-C leaves the jobs running.

    \b
    Examples:
      broker wait 3f9c a41b
      broker wait --timeout 10m --json 3f9c
    """
    from broker.cli.following import Followed

    Followed().follow(connect(redis_url), job_ids, timeout, as_json)


@click.command()
@_ids_argument
@json_option
@redis_url_option
def cancel(job_ids: tuple[str, ...], as_json: bool, redis_url: str | None) -> None:
    """Cancel jobs, and print them as they then stand.

    A job that runs is cancelled once its pods have stopped. One that has ended stays as it is.

    \b
    Examples:
      broker cancel 3f9c a41b
    """
    asked = connect(redis_url).cancel_many(job_ids)
    show_jobs((job.model_dump() for job in asked), as_json)
    if pending := sum(not job.ended for job in asked):
        say(f"Asked to cancel {counted(pending, 'job')}. `broker wait` shows when that is done.")
