"""`broker restore`."""

from operator import itemgetter

import click

from broker.cli.options import connect, json_option, redis_url_option
from broker.cli.output import counted, say, show_rows
from workers.cli.options import require_worker_extra

_ON_RESUME = {
    "submitted": "runs",
    "queued": "runs",
    "starting": "runs, unless its pods are still there",
    "running": "is retried if it may be, unless its pods are still there",
}


@click.group()
def restore() -> None:
    """Start paused after restoring Redis from a backup, and see which jobs would run again.

    \b
    Examples:
      broker restore pause
      broker restore show
      broker restore resume
    """
    require_worker_extra()


@restore.command()
@redis_url_option
def pause(redis_url: str | None) -> None:
    """Keep all workers from starting or following jobs. Run this before you start them.

    They still take submissions and cancels. This needs the workers' Redis user, or the operator's.

    \b
    Examples:
      broker restore pause
    """
    _set_paused(redis_url, True)
    say("Paused. `broker restore show` lists the jobs that would run again.")


@restore.command("show")
@json_option
@redis_url_option
def show_jobs(as_json: bool, redis_url: str | None) -> None:
    """List the jobs that had not ended when the backup was taken.

    \b
    Examples:
      broker restore show
      broker restore show --json
    """
    with connect(redis_url) as client:
        rows = [
            job.model_dump(include={"id", "name", "owner", "state", "context"})
            | {"on_resume": _ON_RESUME[job.state]}
            for job in client.jobs(state=list(_ON_RESUME))
        ]
    names = ("id", "name", "owner", "state", "context", "on_resume")
    show_rows(rows, {name.upper().replace("_", " "): itemgetter(name) for name in names}, as_json)
    say(f"{counted(len(rows), 'job')} may run again. Cancel those that must not.")


@restore.command()
@redis_url_option
def resume(redis_url: str | None) -> None:
    """Let the workers start and follow jobs again.

    \b
    Examples:
      broker restore resume
    """
    say("Resumed." if _set_paused(redis_url, False) else "The installation was not paused.")


def _set_paused(redis_url: str | None, paused: bool) -> bool:
    from workers.cli.redis_session import author, in_redis

    return bool(
        in_redis(redis_url, lambda each: each.run("pause_set", paused=paused, author=author()))
    )
