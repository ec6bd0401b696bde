"""`broker reprioritize`."""

from collections.abc import Sequence

import click

from broker.cli.options import connect, json_option, redis_url_option
from broker.cli.output import counted, say
from broker.cli.selecting import Selection, ids_argument, require_one_way, selectors
from broker.cli.views import show_jobs


@click.command()
@ids_argument
@click.option(
    "--priority",
    type=click.IntRange(-1_000_000, 1_000_000),
    required=True,
    metavar="N",
    help="Among the owner's jobs, higher starts first.",
)
@selectors(default_owner="your own")
@json_option
@redis_url_option
def reprioritize(
    job_ids: Sequence[str],
    priority: int,
    selection: Selection,
    as_json: bool,
    redis_url: str | None,
) -> None:
    """Change the priority of waiting jobs. Those that have started stay as they are.

    \b
    Examples:
      broker reprioritize --priority 10 3f9c
      broker reprioritize --priority -5 --group lr-sweep
    """
    require_one_way(job_ids, selection)
    client = connect(redis_url)
    selection = selection.or_else(client.owner, ("submitted", "queued"))
    jobs = client.reprioritize_many(job_ids or selection.ids(client), priority)
    show_jobs((job.model_dump() for job in jobs), as_json)
    waiting = [job for job in jobs if job.state in ("submitted", "queued")]
    if pending := sum(job.priority != priority for job in waiting):
        say(f"The change to {counted(pending, 'job')} takes effect once a worker is up.")
    elif not any(job.priority == priority for job in jobs):
        say("None of these jobs is waiting, so nothing was changed.")
