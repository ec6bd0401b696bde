"""The files and options that describe jobs, for `submit`, `fit`, `render`, `retry` and `shell`."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import click

from broker.cli.output import say

if TYPE_CHECKING:
    from broker.jobfiles import Overrides
    from broker.model.job import JobSpec

_FIELDS = {
    "gpus": ("NAME:COUNT", "Accelerators for each node, such as L4:1."),
    "cpus": ("COUNT", "CPUs for each node."),
    "memory": ("SIZE", "Memory for each node, such as 64 (GB) or 64Gi."),
    "image": ("IMAGE", "The container image."),
    "num-nodes": ("COUNT", "Nodes for each job."),
    "context": ("NAME", "Use this Kubernetes context only."),
    "name": ("NAME", "A name for the jobs."),
    "group": ("NAME", "A name by which other commands can select these jobs together."),
    "key": ("KEY", "A name that makes it safe to submit again. Only missing jobs are added."),
    "priority": ("NUMBER", "Among your jobs, the higher priority starts first."),
    "max-parallel": ("COUNT", "Run at most this many of the group's jobs at once."),
    "workdir": ("FOLDER", "Upload this folder, and start the jobs in it."),
}
# In `retry`, --context and --group select jobs, and the key names the original.
_RETRY_FIELDS = [option for option in _FIELDS if option not in ("context", "group", "key")]
_SHELL_FIELDS = [option for option in _FIELDS if option not in ("key", "max-parallel")]


@dataclass(frozen=True)
class OverrideInput:
    """The values of the options that override jobs' fields, and the command after `--`."""

    command: list[str]
    env: tuple[str, ...]
    env_file: tuple[str, ...]
    secret: tuple[str, ...]
    fields: dict[str, str]

    def read(self) -> "Overrides":
        from broker.jobfiles import Overrides

        overrides = Overrides(command=self.command)
        for option, value in self.fields.items():
            overrides.set_option(option, value)
        for path in self.env_file:
            overrides.set_env_file(path)
        for assignment in self.env:
            overrides.set_env(assignment, os.environ)
        for number, assignment in enumerate(self.secret, 1):
            overrides.set_secret(number, assignment, os.environ)
        return overrides


@dataclass(frozen=True)
class JobInput:
    """The values of all the arguments that describe jobs."""

    files: tuple[str, ...]
    rows: str | None
    strict: bool
    overrides: OverrideInput

    def read(
        self,
        *,
        to_run: bool = False,
        check_after: bool = False,
        after: Sequence[str] = (),
        tags: Mapping[str, str] | None = None,
    ) -> Iterator["JobSpec"]:
        from broker.jobfiles import read_jobs
        from broker.model.tags import checked_tags

        return read_jobs(
            self.files,
            replace(self.overrides.read(), after=after, tags=checked_tags(tags)),
            rows=self.rows,
            strict=self.strict,
            to_run=to_run,
            check_after=check_after,
            warn=lambda message: say(f"Warning: {message}"),
        )


class _CommandAfterDashes(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Click drops the `--`, after which other arguments and the command cannot be told apart.
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        if not ctx.resilient_parsing:
            self._gather(ctx, args[end + 1 :])
        return rest

    def _gather(self, ctx: click.Context, command: list[str]) -> None:
        raise NotImplementedError


class JobCommand(_CommandAfterDashes):
    """A command that takes jobs. Its function gets all those arguments as one, `jobs: JobInput`."""

    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.params[:0] = _parameters()

    def _gather(self, ctx: click.Context, command: list[str]) -> None:
        ctx.params["jobs"] = _take_input(ctx, command)


class RetryCommand(_CommandAfterDashes):
    """Its function gets the options that change a retry as one, `overrides: OverrideInput`."""

    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.params += _override_options(_RETRY_FIELDS)

    def _gather(self, ctx: click.Context, command: list[str]) -> None:
        if all(re.fullmatch("[0-9a-fA-F]{4,24}", word) for word in command):
            # Scripts also write `--` before ids.
            ctx.params["job_ids"], command = (*ctx.params["job_ids"], *command), []
        ctx.params["overrides"] = _take_overrides(ctx, _RETRY_FIELDS, command)


class ShellCommand(_CommandAfterDashes):
    """Its function gets the options that describe the job as one, `overrides: OverrideInput`."""

    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.params += _override_options(_SHELL_FIELDS)

    def _gather(self, ctx: click.Context, command: list[str]) -> None:
        ctx.params["overrides"] = _take_overrides(ctx, _SHELL_FIELDS, command)


def _parameters() -> list[click.Parameter]:
    path = click.Path(readable=False)
    return [
        click.Argument(["files"], nargs=-1, metavar="[FILE]... [-- COMMAND]", type=path),
        click.Option(
            ["--rows"],
            type=path,
            metavar="FILE",
            multiple=True,
            help="Make a job for each row of a CSV, TSV or JSON Lines file. Columns are variables.",
        ),
        *_override_options(_FIELDS),
        click.Option(["--strict"], is_flag=True, help="Refuse fields that would be ignored."),
    ]


def _override_options(fields: Iterable[str]) -> list[click.Parameter]:
    return [
        click.Option(
            ["--env"],
            metavar="NAME[=VALUE]",
            multiple=True,
            help="Set a variable. NAME alone takes its value from your environment.",
        ),
        click.Option(
            ["--env-file"],
            type=click.Path(readable=False),
            metavar="FILE",
            multiple=True,
            help="Set the variables of a .env file.",
        ),
        click.Option(
            ["--secret"],
            metavar="NAME[=VALUE]",
            multiple=True,
            help="Set a variable as --env does, but encrypt it, and remove it when the jobs end.",
        ),
        *(
            click.Option([f"--{option}"], metavar=_FIELDS[option][0], help=_FIELDS[option][1])
            for option in fields
        ),
    ]


def _take_overrides(
    ctx: click.Context, options: Iterable[str], command: list[str]
) -> OverrideInput:
    take = ctx.params.pop
    given = {option: take(option.replace("-", "_")) for option in options}
    fields = {option: value for option, value in given.items() if value is not None}
    return OverrideInput(command, take("env"), take("env_file"), take("secret"), fields)


def _take_input(ctx: click.Context, command: list[str]) -> JobInput:
    take = ctx.params.pop
    files, rows, overrides = take("files"), take("rows"), _take_overrides(ctx, _FIELDS, command)
    # What fits does not depend on what is run.
    if not (files or command or (overrides.fields and ctx.command.name == "fit")):
        ctx.fail("Give a FILE, or a command after --.")
    if len(rows) > 1:
        ctx.fail("--rows takes one file.")
    if [*files, *rows, *overrides.env_file].count("-") > 1:
        ctx.fail("Only one input can be -, which is stdin.")
    return JobInput(files, rows[0] if rows else None, take("strict"), overrides)
