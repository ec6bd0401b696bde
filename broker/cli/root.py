"""The root of the command line: it lists commands, loads plugins and sets the exit code."""

import io
import os
import sys
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

import click

from broker.cli.output import say
from broker.errors import BrokerError, InvalidInput

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

# As a shell reports death by SIGINT and by SIGPIPE.
INTERRUPTED = 130
BROKEN_PIPE = 141

_PLUGINS = "Workers and plugins"


class RootGroup(click.Group):
    """The `broker` command itself."""

    def __init__(self, sections: Mapping[str, Sequence[click.Command]], **settings: Any) -> None:
        commands = [command for each in sections.values() for command in each]
        super().__init__(commands=commands, **settings)
        self._headings = {command.name: title for title in sections for command in sections[title]}

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Under headings, each with the whole of its first sentence."""
        names = self.list_commands(ctx)
        width = max(map(len, names))
        for title, section in groupby(names, lambda name: self._headings.get(name, _PLUGINS)):
            with formatter.section(title):
                formatter.write_dl(
                    [
                        (name.ljust(width), command.get_short_help_str(limit=200))
                        for name in section
                        if (command := self.get_command(ctx, name)) and not command.hidden
                    ]
                )

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(dict.fromkeys([*self.commands, *sorted(_plugins().names)]))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self.commands.get(cmd_name) or _load_plugin(cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except BrokerError as error:
            lines = error.problems if isinstance(error, InvalidInput) else str(error).split("\n")
            for line in lines:
                say(f"Error: {line}" if len(lines) == 1 else line)
            ctx.exit(error.exit_code)
        except KeyboardInterrupt as interrupt:
            say(" ".join(["Interrupted.", *getattr(interrupt, "__notes__", ())]))
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            _drop_output()
            ctx.exit(BROKEN_PIPE)
        except OSError as error:
            _drop_output()
            say(f"Error: {error}")
            ctx.exit(1)


def _drop_output() -> None:
    """Python flushes stdout again as it exits, and would print an error."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _plugins() -> "EntryPoints":
    from importlib.metadata import entry_points

    return entry_points(group="broker.commands")


def _load_plugin(name: str) -> click.Command | None:
    for entry in _plugins().select(name=name):
        try:
            command: click.Command = entry.load()
        except ImportError as error:
            return _unavailable(name, f"`broker {name}` cannot be loaded: {error}")
        return command
    return None


def _unavailable(name: str, why: str) -> click.Command:
    """One broken plugin must not take `broker --help` with it."""

    def refuse() -> None:
        raise BrokerError(why)

    settings = {"ignore_unknown_options": True, "allow_extra_args": True}
    return click.Command(name, settings, refuse, help=why)
