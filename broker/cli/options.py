"""Options that several commands share."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import click

if TYPE_CHECKING:
    from broker.client import Client

_REDIS_URL = "broker.redis_url"
_LISTEN = re.compile(
    r"(?:(?:([\w.-]{1,253})|\[([0-9a-f.]*:[0-9a-f:.]+)\]):)?([0-9]{1,5})", re.ASCII
)

_Command = TypeVar("_Command", bound=Callable[..., Any])


class Listen(NamedTuple):
    """Where a server listens. Port 0 is any free one."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def not_empty(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    """An unset shell variable must not select some other jobs, or some other Redis."""
    if text is not None and not text.strip():
        raise click.BadParameter("it is empty")
    return text


def none_empty(ctx: click.Context, option: click.Parameter, texts: Sequence[str]) -> Sequence[str]:
    for text in texts:
        not_empty(ctx, option, text)
    return texts


def _innermost_url(ctx: click.Context, option: click.Parameter, url: str | None) -> str | None:
    if not_empty(ctx, option, url):
        ctx.meta[_REDIS_URL] = url
    return ctx.meta.get(_REDIS_URL)


def seconds_in(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    from broker.model.quantities import parse_duration

    with suppress(ValueError):
        if isinstance(seconds := parse_duration(text), float) and seconds >= 0:
            return seconds
    raise click.BadParameter("write seconds, or a time such as 90s, 10m, 1h30m or 1d")


def _tags(_: click.Context, __: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    pairs = [each.partition("=") for each in given]
    if not all(name and value for name, _, value in pairs):
        raise click.BadParameter("write NAME=VALUE")
    return {name: value for name, _, value in pairs}


def _listen(_: click.Context, __: click.Parameter, text: str | None) -> Listen | None:
    if text is None:
        return None
    match = _LISTEN.fullmatch(text.strip().lower())
    if not match or int(match[3]) > 65535:
        raise click.BadParameter(
            "write a port up to 65535, or a host and a port, such as 0.0.0.0:8000 or [::1]:8000"
        )
    return Listen(match[1] or match[2] or "127.0.0.1", int(match[3]))


def listen_option(default: int | None, what: str = "Listen") -> Callable[[_Command], _Command]:
    """Passes `listen: Listen`, or None if it is not given and there is no default port."""
    return click.option(
        "--listen",
        metavar="[HOST:]PORT",
        type=str,
        default=None if default is None else str(default),
        callback=_listen,
        help=f"{what} at this address. HOST is 127.0.0.1 unless you give one. "
        f"Default: {default or 'off'}.",
    )


redis_url_option = click.option(
    "--redis-url",
    metavar="URL",
    callback=_innermost_url,
    help="The URL of Redis. Default: BROKER_REDIS_URL, or localhost.",
)
"""Passes `redis_url: str | None`, whether it was given before or after the command's name."""


def tag_option(text: str) -> Callable[[_Command], _Command]:
    """Passes `tags: dict[str, str]`."""
    return click.option(
        "--tag", "tags", metavar="NAME=VALUE", multiple=True, callback=_tags, help=text
    )


json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print JSON Lines, one object on each line."
)

rank_option = click.option(
    "--rank",
    type=click.IntRange(0, 1023),
    default=0,
    metavar="N",
    help="Which rank of a multi-node job to use. Default: 0.",
)

wait_option = click.option(
    "--wait", is_flag=True, help="If the job has not started yet, wait until it has."
)

timeout_option = click.option(
    "--timeout",
    metavar="TIME",
    callback=seconds_in,
    help="Stop waiting after this long (600, 10m, 2h), with exit code 4. The jobs keep running.",
)


def connect(redis_url: str | None) -> "Client":
    """A client that is closed when the command ends."""
    from broker.client import Client

    return click.get_current_context().with_resource(Client(redis_url))
