"""`broker requeue`."""

from collections.abc import Sequence

import click

from broker.cli.options import connect, json_option, redis_url_option
from broker.cli.output import counted, say
from broker.cli.selecting import Selection, ids_argument, require_one_way, selectors
from broker.cli.views import show_jobs
from broker.errors import Refused, Unreachable


@click.command()
@ids_argument
@selectors(default_owner="your own")
@json_option
@redis_url_option
def requeue(
    job_ids: Sequence[str], selection: Selection, as_json: bool, redis_url: str | None
) -> None:
    """Give up on stale jobs' attempts, and queue the jobs again.

    A job is stale while its context is silent. Its pods may still be running, so it may run
    twice. They are stopped if the context comes back.

    \b
    Examples:
      broker requeue 3f9c
      broker requeue --context east --owner ada
    """
    require_one_way(job_ids, selection)
    client = connect(redis_url)
    selection = selection.or_else(client.owner, ("starting", "running"))
    chosen = [client.status(each) for each in job_ids] or selection.jobs(client)
    stale = [job.id for job in chosen if job.stale]
    if job_ids and not stale:
        raise Refused("Only a stale job can be queued again, and none of these is stale.")
    jobs = client.requeue_many(stale)
    show_jobs((job.model_dump() for job in jobs), as_json)
    if any(job.stale for job in jobs):
        raise Unreachable("No worker answered. The request waits, and the first to start obeys it.")
    say(f"Queued {counted(len(jobs), 'stale job')} again.")
