"""`broker contexts`, and what operators do to one."""

from operator import itemgetter

import click

from broker.cli.options import connect, json_option, redis_url_option
from broker.cli.output import Columns, say, show_rows

NO_CONTEXT = "No context is registered. Start `broker worker`, or try `broker sandbox`."

_COLUMNS: Columns = {
    "NAME": itemgetter("name"),
    "READY": lambda context: "yes" if context["ready"] else "no",
    "DRAINED": lambda context: "yes" if context["drained"] else None,
    "NAMESPACE": itemgetter("namespace"),
    "ACTIVE JOBS": itemgetter("active_jobs"),
    "NOTE": itemgetter("message"),
}


@click.group(invoke_without_command=True)
@json_option
@redis_url_option
def contexts(as_json: bool, redis_url: str | None) -> None:
    """List the Kubernetes contexts, and whether each is ready.

    A context is ready when its worker is alive and has a current view of the cluster.

    \b
    Examples:
      broker contexts
      broker contexts drain east
    """
    if click.get_current_context().invoked_subcommand is None:
        known = connect(redis_url).contexts()
        show_rows((each.model_dump() for each in known), _COLUMNS, as_json)
        if not known:
            say(NO_CONTEXT)


@contexts.command()
@click.argument("name")
@click.option("--requeue", is_flag=True, help="Also stop the context's jobs, and queue them again.")
@redis_url_option
def drain(name: str, requeue: bool, redis_url: str | None) -> None:
    """Stop a context from taking new jobs, until you resume it.

    The jobs that it already has keep running. With --requeue, those jobs are stopped after their
    grace period, and start again from the beginning in another context. Jobs that have
    `infra_retries: 0` are never stopped.

    \b
    Examples:
      broker contexts drain east --requeue
    """
    connect(redis_url).drain_context(name, requeue=requeue)
    say(f"The context {name} takes no more jobs. `broker contexts` shows how many it still has.")


@contexts.command()
@click.argument("name")
@redis_url_option
def resume(name: str, redis_url: str | None) -> None:
    """Let a drained context take jobs again.

    \b
    Examples:
      broker contexts resume east
    """
    connect(redis_url).resume_context(name)
    say(f"The context {name} takes jobs again.")


@contexts.command()
@click.argument("name")
@redis_url_option
def forget(name: str, redis_url: str | None) -> None:
    """Forget a context that is gone, and free its name for another cluster.

    The context must have no worker and no active jobs. Nothing in its cluster is changed.

    \b
    Examples:
      broker contexts forget east
    """
    connect(redis_url).forget_context(name)
    say(f"The context {name} is forgotten. A worker that is set to serve it will add it again.")
