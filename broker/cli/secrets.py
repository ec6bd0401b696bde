"""`broker secret`. Any word on its command line may be a misplaced value, so none is quoted."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from operator import itemgetter
from typing import TYPE_CHECKING

import click

from broker.cli.options import connect, json_option, redis_url_option
from broker.cli.output import Columns, say, show_rows
from broker.errors import InvalidInput, Refused, Unreachable

if TYPE_CHECKING:
    from broker.model.records import SecretDelivery

_DELIVERY_COLUMNS: Columns = {
    "SECRET": itemgetter("name"),
    "CONTEXT": itemgetter("context"),
    "STATUS": itemgetter("status"),
    "NOTE": itemgetter("message"),
}
_SECRET_COLUMNS: Columns = {
    "NAME": itemgetter("name"),
    "KIND": itemgetter("kind"),
    "OWNER": itemgetter("owner"),
    "KEYS": lambda row: ", ".join(row["keys"]),
    "CONTEXTS": lambda row: ", ".join(row["contexts"]),
}
_PATH = click.Path(readable=False)
# From click 8.2 on, the help that a group prints when it has no arguments is a usage error too.
_NO_ARGUMENTS = getattr(click.exceptions, "NoArgsIsHelpError", click.MissingParameter)
_SAFE_ERRORS = (click.MissingParameter, click.BadOptionUsage, _NO_ARGUMENTS)


@contextmanager
def _hiding_arguments(ctx: click.Context) -> Iterator[None]:
    try:
        yield
    except _SAFE_ERRORS:
        raise
    except click.UsageError as error:
        if isinstance(error, click.BadParameter):
            raise click.BadParameter("see --help for what it takes.", ctx, error.param) from None
        raise click.UsageError(
            "An argument or option is not expected. It is not shown, as it may be a secret. "
            "Write --inline before each KEY=VALUE, and quote a value that has spaces.",
            ctx,
        ) from None


class _SecretCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _hiding_arguments(ctx):
            return super().parse_args(ctx, args)


class _SecretGroup(_SecretCommand, click.Group):
    command_class = _SecretCommand

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.UsageError:
            names = ", ".join(self.list_commands(ctx))
            raise click.UsageError(f"No such command. Choose from: {names}.", ctx) from None


@click.group(cls=_SecretGroup)
@redis_url_option
def secret(redis_url: str | None) -> None:
    """Manage the secrets that your jobs get.

    Values are encrypted on this machine, so that only each context's worker can read them.

    \b
    Examples:
      broker secret create hf-token --kind env --inline HF_TOKEN="$HF_TOKEN"
    """


@secret.command()
@click.argument("name")
@click.option(
    "--kind",
    metavar="KIND",
    default="env",
    help="env (variables), default (files), git-ssh, s3, gcs or registry. Default: env.",
)
@click.option(
    "--inline",
    metavar="KEY[=VALUE]",
    multiple=True,
    help="Set one key. KEY alone takes the value from your environment, or asks for it. "
    "You can repeat this option.",
)
@click.option(
    "--from-file",
    type=_PATH,
    multiple=True,
    help="Read this file. For the kind env, it is a .env file.",
)
@click.option("--from-directory", type=_PATH, multiple=True, help="Read every file in this folder.")
@click.option(
    "--known-hosts",
    type=_PATH,
    help="For the kind git-ssh, accept only the host keys in this file.",
)
@click.option(
    "--context",
    metavar="NAME",
    multiple=True,
    help="Send the secret to this context only. You can repeat this option.",
)
@json_option
@redis_url_option
def create(
    name: str,
    kind: str,
    inline: tuple[str, ...],
    from_file: tuple[str, ...],
    from_directory: tuple[str, ...],
    known_hosts: str | None,
    context: tuple[str, ...],
    as_json: bool,
    redis_url: str | None,
) -> None:
    """Create a secret in every context, or replace the secret of that name.

    \b
    Examples:
      broker secret create hf-token --kind env --inline HF_TOKEN="$HF_TOKEN"
      broker secret create certs --kind default --from-directory certs
      broker secret create deploy --kind git-ssh --from-file deploy_key
    """
    from broker.jobfiles import secret_files
    from broker.model.secrets import check_name, content_of, kind_of

    if "=" in name:
        raise InvalidInput(
            "A secret's NAME cannot contain =. Write --inline before each KEY=VALUE."
        )
    check_name(name)
    kind = kind_of(kind)
    paths = (*from_file, *from_directory)
    if bool(inline) + len(paths) != 1:
        raise InvalidInput("Give exactly one of --inline, --from-file and --from-directory.")
    if known_hosts is not None and kind != "git-ssh":
        raise InvalidInput("--known-hosts needs --kind git-ssh.")
    read = secret_files.from_file if from_file else secret_files.from_directory
    values = read(paths[0], kind) if paths else _values(inline, kind)
    if known_hosts is not None:
        values["known_hosts"] = secret_files.read_bytes(known_hosts)
    content = content_of(paths[0] if paths else "--inline", kind, values)
    client = connect(redis_url)
    deliveries = client.create_secret(name, content, kind=kind, contexts=context or None)
    _report(deliveries, "stored", as_json)


@secret.command("list")
@click.option("--all-users", is_flag=True, help="List every owner's secrets, not only yours.")
@json_option
@redis_url_option
def list_secrets(all_users: bool, as_json: bool, redis_url: str | None) -> None:
    """List secrets, and the contexts that have them. Values are never shown.

    \b
    Examples:
      broker secret list --all-users
    """
    secrets = connect(redis_url).secrets(all_users=all_users)
    show_rows((each.model_dump() for each in secrets), _SECRET_COLUMNS, as_json)
    if not secrets and not as_json:
        say("There are no secrets." if all_users else "You have no secrets.")


@secret.command()
@click.argument("name")
@json_option
@redis_url_option
def delete(name: str, as_json: bool, redis_url: str | None) -> None:
    """Delete a secret from every context.

    \b
    Examples:
      broker secret delete hf-token
    """
    _report(connect(redis_url).delete_secret(name), "deleted", as_json)


def _report(deliveries: list["SecretDelivery"], done: str, as_json: bool) -> None:
    show_rows((each.model_dump() for each in deliveries), _DELIVERY_COLUMNS, as_json)
    if refused := [each.context for each in deliveries if each.status == "refused"]:
        raise Refused(f"The secret was not {done} in {', '.join(refused)}.")
    if not any(each.status == done for each in deliveries):
        raise Unreachable(f"No worker has answered. The secret will be {done} when a worker does.")


def _values(inline: tuple[str, ...], kind: str) -> dict[str, bytes]:
    from broker.model.base import is_variable
    from broker.model.secrets import is_path

    is_key, signs = (is_variable, "_") if kind == "env" else (is_path, "_ - . /")
    values: dict[str, bytes] = {}
    for number, pair in enumerate(inline, 1):
        key, equals, value = pair.partition("=")
        if not is_key(key):
            raise InvalidInput(
                f"--inline number {number} must be KEY=VALUE or KEY, where KEY is a name made of "
                f"letters, digits and {signs}"
            )
        if key in values:
            raise InvalidInput(f"--inline number {number} repeats an earlier KEY.")
        values[key] = os.fsencode(value if equals else _ask_for(key, number))
    return values


def _ask_for(key: str, number: int) -> str:
    if key in os.environ:
        return os.environ[key]
    if not (sys.stdin and sys.stdin.isatty()):
        raise InvalidInput(
            f"--inline number {number} has no value: no such variable is set, and there is no "
            "terminal to ask on. Export it, or write KEY=VALUE."
        )
    return str(click.prompt(key, hide_input=True, err=True))
