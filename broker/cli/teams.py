"""`broker teams`."""

from operator import itemgetter

import click

from broker.cli.options import connect, json_option, redis_url_option
from broker.cli.output import Columns, Row, say, show_rows


def team_cell(row: Row) -> str:
    return row["team"] or "(no team)"


_COLUMNS: Columns = {
    "TEAM": team_cell,
    "GPU": itemgetter("model"),
    "GUARANTEED": itemgetter("guaranteed"),
    "USED": itemgetter("used"),
    "BORROWED": itemgetter("borrowed"),
    "WAITING": itemgetter("waiting"),
}


@click.command()
@json_option
@redis_url_option
def teams(as_json: bool, redis_url: str | None) -> None:
    """Show each team's guaranteed, used, borrowed and waiting GPUs.

    The figures cover all contexts. Borrowed GPUs are the part of the used ones that is beyond the
    guarantee. A waiting job counts under the model that it names first.

    \b
    Examples:
      broker teams
      broker teams --json
    """
    rows = connect(redis_url).teams()
    show_rows([each.model_dump() for each in rows], _COLUMNS, as_json)
    if not rows:
        say("There are no teams. An administrator can add them under `teams` in the worker config.")
