"""The commands that change jobs. They select one's own jobs by default."""

from collections.abc import Sequence

import click

from broker.cli.job_input import OverrideInput, RetryCommand
from broker.cli.options import connect, json_option, not_empty, redis_url_option
from broker.cli.output import counted, say
from broker.cli.selecting import JobFilter, filter_options, ids_argument, require_ids_or_filter
from broker.cli.views import show_jobs
from broker.errors import InvalidInput, Refused, Unreachable

_WAITING = ("submitted", "queued")
_PLACED = ("starting", "running")
_UNSUCCESSFUL = ("failed", "cancelled", "rejected")


@click.command()
@ids_argument
@filter_options(default_owner="you")
@json_option
@redis_url_option
def cancel(
    job_ids: Sequence[str], job_filter: JobFilter, as_json: bool, redis_url: str | None
) -> None:
    """Cancel jobs, and print their states.

    A running job becomes `cancelled` once its pods have stopped. A job that has already ended
    does not change.

    \b
    Examples:
      broker cancel 3f9c a41b
      broker cancel --group lr-sweep --state queued
    """
    require_ids_or_filter(job_ids, job_filter)
    client = connect(redis_url)
    job_filter = job_filter.with_defaults(client.owner, _WAITING + _PLACED)
    asked = client.cancel_many(job_ids or job_filter.ids(client))
    show_jobs((job.model_dump() for job in asked), as_json)
    if not asked:
        _say_none_match(job_filter, "cancel")
    elif pending := sum(not job.ended for job in asked):
        say(f"Asked to cancel {counted(pending, 'job')}. `broker wait` shows when that is done.")


@click.command(cls=RetryCommand)
@ids_argument
@filter_options(default_owner="you")
@json_option
@redis_url_option
def retry(
    job_ids: Sequence[str],
    job_filter: JobFilter,
    overrides: OverrideInput,
    as_json: bool,
    redis_url: str | None,
) -> None:
    """Run ended jobs again as new jobs, and print the new jobs.

    With a selector such as --group, only the jobs that did not succeed are retried, unless you
    also give --state. Each job can be retried once, so repeating this command does no harm. To try
    a third time, retry the new job. Options such as --workdir and --memory, and a command after
    --, change the new jobs as they do in `submit`.

    \b
    Examples:
      broker retry 3f9c --memory 64
      broker retry --group lr-sweep --workdir .
    """
    require_ids_or_filter(job_ids, job_filter)
    if (changes := overrides.read()).problems:
        raise InvalidInput(changes.problems)
    client = connect(redis_url)
    job_filter = job_filter.with_defaults(client.owner, _UNSUCCESSFUL)
    retries = client.retry_many(job_ids or job_filter.ids(client), overrides=changes)
    show_jobs((job.model_dump() for job in retries), as_json)
    new = sum(job.new for job in retries)
    if not retries:
        _say_none_match(job_filter, "retry")
    elif new == len(retries):
        say(f"Retried {counted(new, 'job')}.")
    else:
        say(
            f"Retried {counted(new, 'job')}; {len(retries) - new:,} had a retry already. "
            "To run such a job again, retry the job that is listed above."
        )
    if new and not (changes.command or "workdir" in changes.fields):
        say("A retry runs the old code, as it was submitted. To send fixed code, add --workdir.")


@click.command()
@ids_argument
@click.option(
    "--priority",
    type=click.IntRange(-1_000_000, 1_000_000),
    required=True,
    metavar="N",
    help="Among one owner's jobs, the job with the higher priority starts first.",
)
@filter_options(default_owner="you")
@json_option
@redis_url_option
def reprioritize(
    job_ids: Sequence[str],
    priority: int,
    job_filter: JobFilter,
    as_json: bool,
    redis_url: str | None,
) -> None:
    """Change the priority of waiting jobs.

    A job that has already started does not change.

    \b
    Examples:
      broker reprioritize --priority 10 3f9c
      broker reprioritize --priority -5 --group lr-sweep
    """
    require_ids_or_filter(job_ids, job_filter)
    client = connect(redis_url)
    job_filter = job_filter.with_defaults(client.owner, _WAITING)
    jobs = client.reprioritize_many(job_ids or job_filter.ids(client), priority)
    show_jobs((job.model_dump() for job in jobs), as_json)
    waiting = [job for job in jobs if job.state in _WAITING]
    if not jobs:
        _say_none_match(job_filter, "reprioritize")
    elif pending := sum(job.priority != priority for job in waiting):
        say(f"The change to {counted(pending, 'job')} takes effect once a worker is up.")
    elif not any(job.priority == priority for job in jobs):
        say("None of these jobs is waiting, so nothing was changed.")


@click.command()
@ids_argument
@filter_options(default_owner="you")
@json_option
@redis_url_option
def requeue(
    job_ids: Sequence[str], job_filter: JobFilter, as_json: bool, redis_url: str | None
) -> None:
    """Queue stale jobs again, without waiting for their context to come back.

    A job is stale while its context is not ready. The job's old pods may still be running, so the
    job may run twice. The old pods are stopped if the context comes back.

    \b
    Examples:
      broker requeue 3f9c
      broker requeue --context east --owner ada
    """
    require_ids_or_filter(job_ids, job_filter)
    client = connect(redis_url)
    job_filter = job_filter.with_defaults(client.owner, _PLACED)
    chosen = [client.status(each) for each in job_ids] or job_filter.jobs(client)
    stale = [job.id for job in chosen if job.stale]
    if job_ids and not stale:
        raise Refused("Only a stale job can be queued again, and none of these jobs is stale.")
    jobs = client.requeue_many(stale)
    show_jobs((job.model_dump() for job in jobs), as_json)
    if any(job.stale for job in jobs):
        raise Unreachable(
            "No worker answered. The request stays queued, and the next worker to start will "
            "carry it out."
        )
    if jobs:
        say(f"Queued {counted(len(jobs), 'stale job')} again.")
    else:
        _say_none_match(job_filter, "requeue")


@click.command()
@ids_argument
@filter_options(default_owner="you")
@json_option
@redis_url_option
def hold(
    job_ids: Sequence[str], job_filter: JobFilter, as_json: bool, redis_url: str | None
) -> None:
    """Keep waiting jobs from starting, until you release them.

    A job that has already started does not change.

    \b
    Examples:
      broker hold 3f9c
      broker hold --group lr-sweep
    """
    require_ids_or_filter(job_ids, job_filter)
    client = connect(redis_url)
    job_filter = job_filter.with_defaults(client.owner, _WAITING)
    jobs = client.hold_many(job_ids or job_filter.ids(client))
    show_jobs((job.model_dump() for job in jobs), as_json)
    if not jobs:
        _say_none_match(job_filter, "hold")
    elif pending := sum(job.state in _WAITING and job.reason != "Held" for job in jobs):
        say(f"The hold on {counted(pending, 'job')} takes effect once a worker is up.")
    elif started := sum(job.reason != "Held" for job in jobs):
        say(f"Only waiting jobs can be held, so this left out {counted(started, 'job')}.")


@click.command()
@ids_argument
@filter_options(default_owner="you")
@json_option
@redis_url_option
def release(
    job_ids: Sequence[str], job_filter: JobFilter, as_json: bool, redis_url: str | None
) -> None:
    """Let jobs that are on hold go on, in their old places in line.

    \b
    Examples:
      broker release 3f9c
      broker release --group lr-sweep
    """
    require_ids_or_filter(job_ids, job_filter)
    client = connect(redis_url)
    job_filter = job_filter.with_defaults(client.owner, _WAITING)
    jobs = client.release_many(job_ids or job_filter.ids(client))
    show_jobs((job.model_dump() for job in jobs), as_json)
    if not jobs:
        _say_none_match(job_filter, "release")
    elif pending := sum(job.reason == "Held" for job in jobs):
        say(f"The release of {counted(pending, 'job')} takes effect once a worker is up.")


@click.command()
@click.option("--group", required=True, metavar="NAME", callback=not_empty, help="The group.")
@click.option(
    "--max-parallel",
    type=click.IntRange(1, 1_000_000),
    required=True,
    metavar="COUNT",
    help="The most of its jobs that start or run at once.",
)
@redis_url_option
def limit(group: str, max_parallel: int, redis_url: str | None) -> None:
    """Change how many of your jobs in a group run at once.

    Lowering the number stops no job.

    \b
    Examples:
      broker limit --group lr-sweep --max-parallel 8
    """
    connect(redis_url).set_max_parallel(group, max_parallel)
    say(f"The group {group} now runs at most {counted(max_parallel, 'job')} at once.")


def _say_none_match(job_filter: JobFilter, verb: str) -> None:
    whose = job_filter.owner or f"the team {job_filter.team}"
    say(f"No jobs of {whose} match, so there is nothing to {verb}.")
