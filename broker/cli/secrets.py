"""`broker secret`. Any word on its command line may be a misplaced value, so none is quoted."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from operator import itemgetter

import click

from broker.cli.options import connect, json_option, redis_url_option
from broker.cli.output import Columns, show_rows
from broker.errors import InvalidInput, Refused, Unreachable

_DELIVERY_COLUMNS: Columns = {
    "SECRET": itemgetter("name"),
    "CONTEXT": itemgetter("context"),
    "STATUS": itemgetter("status"),
    "NOTE": itemgetter("message"),
}
_QUOTE_NOTHING = (click.MissingParameter, click.BadOptionUsage, click.exceptions.NoArgsIsHelpError)


@contextmanager
def _discreetly(ctx: click.Context) -> Iterator[None]:
    try:
        yield
    except _QUOTE_NOTHING:
        raise
    except click.UsageError as error:
        if isinstance(error, click.BadParameter):
            raise click.BadParameter("see --help for what it takes.", ctx, error.param) from None
        raise click.UsageError(
            "An argument or option is not expected. It is not shown, as it may be a secret. "
            "Write --inline before each KEY=VALUE, and quote a value that has spaces.",
            ctx,
        ) from None


class _DiscreetCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _discreetly(ctx):
            return super().parse_args(ctx, args)


class _DiscreetGroup(_DiscreetCommand, click.Group):
    command_class = _DiscreetCommand

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.UsageError:
            names = ", ".join(self.list_commands(ctx))
            raise click.UsageError(f"No such command. Choose from: {names}.", ctx) from None


@click.group(cls=_DiscreetGroup)
@redis_url_option
def secret(redis_url: str | None) -> None:
    """Give your jobs secrets.

    Values are sealed here, so that only the clusters can read them.

    \b
    Examples:
      broker secret create hf-token --kind env --inline HF_TOKEN="$HF_TOKEN"
    """


@secret.command()
@click.argument("name")
@click.option(
    "--kind",
    type=click.Choice(["env"]),
    default="env",
    help="env, the default: each KEY is a variable in your jobs.",
)
@click.option(
    "--inline", metavar="KEY=VALUE", multiple=True, required=True, help="Repeat it for several."
)
@json_option
@redis_url_option
def create(
    name: str, kind: str, inline: tuple[str, ...], as_json: bool, redis_url: str | None
) -> None:
    """Create a secret in every context, or replace it wholly.

    \b
    Examples:
      broker secret create hf-token --kind env --inline HF_TOKEN="$HF_TOKEN"
      broker secret create db --inline DB_USER=train --inline DB_PASSWORD="$PASSWORD"
    """
    if "=" in name:
        raise InvalidInput("A secret's NAME has no =. Write --inline before each KEY=VALUE.")
    deliveries = connect(redis_url).create_secret(name, _values(inline), kind=kind)
    show_rows((each.model_dump() for each in deliveries), _DELIVERY_COLUMNS, as_json)
    if refused := [each.context for each in deliveries if each.status == "refused"]:
        raise Refused(f"The secret was not stored in {', '.join(refused)}.")
    if not any(each.status == "stored" for each in deliveries):
        raise Unreachable("No worker has answered. The secret is stored when one does.")


def _values(inline: tuple[str, ...]) -> dict[str, str]:
    values: dict[str, str] = {}
    for place, pair in enumerate(inline, 1):
        key, equals, value = pair.partition("=")
        if not equals or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,252}", key):
            raise InvalidInput(
                f"--inline number {place} must be KEY=VALUE, where KEY has letters, digits and _, "
                "and does not start with a digit."
            )
        if key in values:
            raise InvalidInput(f"--inline number {place} repeats an earlier KEY.")
        values[key] = value
    return values
