"""Options that several commands share."""

import re
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from broker.client import Client

_REDIS_URL = "broker.redis_url"
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def not_empty(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    """An unset shell variable must not select some other jobs, or some other Redis."""
    if text is not None and not text.strip():
        raise click.BadParameter("it is empty")
    return text


def _innermost_url(ctx: click.Context, option: click.Parameter, url: str | None) -> str | None:
    if not_empty(ctx, option, url):
        ctx.meta[_REDIS_URL] = url
    return ctx.meta.get(_REDIS_URL)


def _seconds(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]*)?|\.[0-9]+) ?([smhd]?)", text.strip().lower())
    if not match:
        raise click.BadParameter("write seconds, or a time such as 90s, 10m, 2h or 1d")
    return float(match[1]) * _SECONDS[match[2]]


redis_url_option = click.option(
    "--redis-url",
    metavar="URL",
    callback=_innermost_url,
    help="Where Redis is. Default: BROKER_REDIS_URL, or localhost.",
)
"""Passes `redis_url: str | None`, whether it was given before or after the command's name."""

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print JSON Lines, one object a line."
)

rank_option = click.option(
    "--rank",
    type=click.IntRange(0, 1023),
    default=0,
    metavar="N",
    help="Of a multi-node job. Default: 0.",
)

timeout_option = click.option(
    "--timeout",
    metavar="TIME",
    callback=_seconds,
    help="Stop waiting after this long (600, 10m, 2h) and exit with 4. The jobs go on.",
)


def connect(redis_url: str | None) -> "Client":
    """A client that is closed when the command ends."""
    from broker.client import Client

    return click.get_current_context().with_resource(Client(redis_url))
