"""`broker gpus`."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING

import click

from broker.cli.contexts import NO_CONTEXT
from broker.cli.options import connect, json_option, redis_url_option
from broker.cli.output import Columns, Row, say, show_rows
from broker.cli.views import holders_text

if TYPE_CHECKING:
    from broker.model.records import ContextStatus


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
    "HELD BY": itemgetter("holders"),
}
_NODE_COLUMNS: Columns = {
    "CONTEXT": itemgetter("context"),
    "NODE": itemgetter("node"),
    "GPU": itemgetter("model"),
    "FREE GPUS": _free_gpus,
    "FREE CPUS": lambda node: _free_of(node["free_cpus"], node["cpus"]),
    "FREE GB": lambda node: _free_of(node["free_memory"], node["memory"], 1e9),
    "DOMAINS": lambda node: ", ".join(map(" ".join, node["domains"].items())),
    "STATE": itemgetter("state"),
    "HELD BY": itemgetter("holders"),
}


@click.command()
@click.option("--nodes", is_flag=True, help="List each node, with its CPUs, memory and rack too.")
@json_option
@redis_url_option
def gpus(nodes: bool, as_json: bool, redis_url: str | None) -> None:
    """Show the GPUs of each context, how many are free, and who holds the others.

    \b
    Examples:
      broker gpus
      broker gpus --nodes --json
    """
    client = connect(redis_url)
    stock = [each.model_dump() for each in (client.nodes() if nodes else client.gpus())]
    known = client.contexts()
    rows = stock if as_json else _with_holders(stock, known, redis_url)
    show_rows(rows, _NODE_COLUMNS if nodes else _GPU_COLUMNS, as_json)
    _say_what_is_missing(known)
    if known and not stock:
        say(f"No context has reported any {'node' if nodes else 'GPU'}.")


def _with_holders(
    stock: Sequence[Row], known: Sequence["ContextStatus"], redis_url: str | None
) -> Sequence[Row]:
    from broker.cli.reading import run_with_reader
    from broker.query.holders import holders_of
    from broker.query.holdings import read_holdings

    names, held = [context.name for context in known], defaultdict(list)
    for each in run_with_reader(redis_url, partial(read_holdings, contexts=names)):
        for node in {None, each.node}:
            held[each.context, node, each.model].append(each)
    found = (holders_of(held[row["context"], row.get("node"), row["model"]]) for row in stock)
    return [{**row, "holders": holders_text(of)} for row, of in zip(stock, found, strict=True)]


def _say_what_is_missing(known: Sequence["ContextStatus"]) -> None:
    if not known:
        say(NO_CONTEXT)
    for context in known:
        if not context.ready:
            say(f"The context {context.name} is not ready: {context.message}")
