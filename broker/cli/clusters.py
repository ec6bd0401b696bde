"""`broker gpus` and `contexts`."""

from collections.abc import Sequence
from operator import itemgetter
from typing import TYPE_CHECKING

import click

from broker.cli.options import connect, json_option, redis_url_option
from broker.cli.output import Columns, Row, say, show_rows

if TYPE_CHECKING:
    from broker.model.records import ContextStatus

_NO_CONTEXT = "No context is registered. Start `broker worker`, or try `broker sandbox`."


def _free_of(free: float | None, total: float, unit: float = 1) -> str:
    def amount(value: float) -> str:
        return f"{value / unit:,.1f}".removesuffix(".0")

    return f"{'?' if free is None else amount(free)} of {amount(total)}"


def _free_gpus(row: Row) -> str | None:
    return _free_of(row["free"], row["total"]) if row["model"] else None


_GPU_COLUMNS: Columns = {
    "CONTEXT": itemgetter("context"),
    "GPU": itemgetter("model"),
    "FREE": _free_gpus,
    "MOST FREE ON A NODE": itemgetter("largest"),
    "NODES": itemgetter("nodes"),
}
_NODE_COLUMNS: Columns = {
    "CONTEXT": itemgetter("context"),
    "NODE": itemgetter("node"),
    "GPU": itemgetter("model"),
    "FREE GPUS": _free_gpus,
    "FREE CPUS": lambda node: _free_of(node["free_cpus"], node["cpus"]),
    "FREE GB": lambda node: _free_of(node["free_memory"], node["memory"], 1e9),
    "STATE": itemgetter("state"),
}
_CONTEXT_COLUMNS: Columns = {
    "NAME": itemgetter("name"),
    "READY": lambda context: "yes" if context["ready"] else "no",
    "NAMESPACE": itemgetter("namespace"),
    "ACTIVE JOBS": itemgetter("active_jobs"),
    "NOTE": itemgetter("message"),
}


@click.command()
@click.option("--nodes", is_flag=True, help="List each node, with its CPUs and memory too.")
@json_option
@redis_url_option
def gpus(nodes: bool, as_json: bool, redis_url: str | None) -> None:
    """Show the GPUs of each context, and how many are free.

    \b
    Examples:
      broker gpus
      broker gpus --nodes --json
    """
    client = connect(redis_url)
    stock = [each.model_dump() for each in (client.nodes() if nodes else client.gpus())]
    show_rows(stock, _NODE_COLUMNS if nodes else _GPU_COLUMNS, as_json)
    known = client.contexts()
    _say_what_is_missing(known)
    if known and not stock:
        say(f"No context has reported any {'node' if nodes else 'GPU'}.")


@click.command()
@json_option
@redis_url_option
def contexts(as_json: bool, redis_url: str | None) -> None:
    """List the Kubernetes contexts, and whether each is ready.

    A context is ready when its worker is alive and has a current view of the cluster.

    \b
    Examples:
      broker contexts
    """
    known = connect(redis_url).contexts()
    show_rows((each.model_dump() for each in known), _CONTEXT_COLUMNS, as_json)
    if not known:
        say(_NO_CONTEXT)


def _say_what_is_missing(known: Sequence["ContextStatus"]) -> None:
    if not known:
        say(_NO_CONTEXT)
    for context in known:
        if not context.ready:
            say(f"The context {context.name} is not ready: {context.message}")
