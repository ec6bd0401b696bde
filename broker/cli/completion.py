"""`broker completion`, and the words that it offers."""

from itertools import islice

import click
from click.shell_completion import CompletionItem, get_completion_class

from broker.errors import BrokerError

_MAX_OFFERED = 200
_TIMEOUT_SECONDS = 1.0


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands, states and job ids.

    \b
    Examples:
      eval "$(broker completion bash)"    # in ~/.bashrc
      eval "$(broker completion zsh)"     # in ~/.zshrc, after compinit
      broker completion fish | source     # in ~/.config/fish/config.fish
    """
    kind = get_completion_class(shell)
    assert kind is not None
    click.echo(kind(ctx.find_root().command, {}, "broker", "_BROKER_COMPLETE").source())


def complete_states(_: click.Context, __: click.Parameter, start: str) -> list[str]:
    from broker.model.records import STATES

    return [state for state in STATES if state.startswith(start)]


def complete_ids(ctx: click.Context, _: click.Parameter, start: str) -> list[CompletionItem]:
    """The ids of one's own newest jobs. An error offers none, rather than spoil the prompt."""
    from broker.client import Client

    try:
        with Client(ctx.params.get("redis_url"), timeout=_TIMEOUT_SECONDS) as client:
            newest = list(islice(client.jobs(owner=client.owner, newest_first=True), _MAX_OFFERED))
    except BrokerError:
        return []
    return [CompletionItem(job.id, help=job.state) for job in newest if job.id.startswith(start)]
