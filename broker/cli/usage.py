"""`broker usage`."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from operator import itemgetter

import click

from broker.cli.options import connect, json_option, not_empty, redis_url_option, tag_option
from broker.cli.output import Columns, say, show_rows
from broker.cli.teams import team_cell

_COLUMNS: Columns = {
    "GPU": itemgetter("model"),
    "GPU-HOURS": lambda row: _hours(row["gpu_hours"]),
}


def _timestamp(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    from broker.model.quantities import parse_duration

    text = text.strip()
    if re.fullmatch(r"[0-9]{9,11}(\.[0-9]+)?", text):
        return float(text)
    with suppress(ValueError):
        moment = datetime.fromisoformat(text.upper())
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    with suppress(ValueError):
        # A bare number such as 2026 is more likely a year than so many seconds ago.
        if text[-1:].isalpha() and isinstance(ago := parse_duration(text), float):
            return time.time() - ago
    raise click.BadParameter(
        "write a date (2026-01-31), a time (2026-01-31T09:00+01:00), how long ago (12h, 7d) "
        "or Unix seconds"
    )


def _hours(hours: float) -> str:
    return f"{hours:,.2f}" if hours >= 0.1 else f"{hours:.4f}"


def _utc(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"


@click.command()
@click.option(
    "--since",
    metavar="WHEN",
    callback=_timestamp,
    help="Count from this time. Default: the beginning.",
)
@click.option(
    "--until", metavar="WHEN", callback=_timestamp, help="Count up to this time. Default: now."
)
@click.option(
    "--owner",
    metavar="NAME",
    callback=not_empty,
    help="Count only this owner's jobs. Default: every owner.",
)
@click.option(
    "--team", metavar="NAME", callback=not_empty, help="Count only the jobs of this team's members."
)
@click.option("--by-team", is_flag=True, help="Add up the owners who are now in each team.")
@tag_option("Count only the retained jobs that have this tag. You can repeat this option.")
@json_option
@redis_url_option
def usage(
    since: float | None,
    until: float | None,
    owner: str | None,
    team: str | None,
    by_team: bool,
    tags: dict[str, str],
    as_json: bool,
    redis_url: str | None,
) -> None:
    """Show GPU-hours by owner or team, and by model.

    Every attempt counts, whether it still runs, failed or was retried. WHEN is a date
    (2026-01-31), a time (2026-01-31T09:00), how long ago (7d), or Unix seconds. Dates and times
    are in UTC unless they have an offset.

    \b
    Examples:
      broker usage --since 7d
      broker usage --since 30d --by-team
      broker usage --since 2026-01-01 --until 2026-02-01 --owner ada --json
    """
    client = connect(redis_url)
    read = client.usage_by_team if by_team else client.usage
    rows = read(since=since, until=until, owner=owner, team=team, tags=tags)
    whose: Columns = {"TEAM": team_cell} if by_team else {"OWNER": itemgetter("owner")}
    show_rows([each.model_dump() for each in rows], {**whose, **_COLUMNS}, as_json)
    if not rows:
        selected = since or until or owner or team or tags
        say("No GPU was used" + (" in this selection." if selected else " yet."))
    elif not as_json:
        total = _hours(sum(each.gpu_hours for each in rows))
        say(f"{total} GPU-hours from {_utc(rows[0].since)} to {_utc(rows[0].until)} UTC.")
