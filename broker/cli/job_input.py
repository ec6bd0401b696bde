"""The files and options that describe jobs, for `submit`, `fit` and `render`."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from broker.cli.output import say

if TYPE_CHECKING:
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
}


@dataclass(frozen=True)
class JobInput:
    """The values of those arguments."""

    files: tuple[str, ...]
    command: list[str]
    rows: str | None
    env: tuple[str, ...]
    env_file: tuple[str, ...]
    secret: tuple[str, ...]
    strict: bool
    fields: dict[str, str]

    def read(self, *, to_run: bool = False, check_after: bool = False) -> Iterator["JobSpec"]:
        from broker.jobfiles import Overrides, read_jobs

        overrides = Overrides(command=self.command)
        for option, value in self.fields.items():
            overrides.set_option(option, value)
        for path in self.env_file:
            overrides.set_env_file(path)
        for assignment in self.env:
            overrides.set_env(assignment, os.environ)
        for number, assignment in enumerate(self.secret, 1):
            overrides.set_secret(number, assignment, os.environ)
        return read_jobs(
            self.files,
            overrides,
            rows=self.rows,
            strict=self.strict,
            to_run=to_run,
            check_after=check_after,
            warn=lambda message: say(f"Warning: {message}"),
        )


class JobCommand(click.Command):
    """A command that takes jobs. Its function gets all those arguments as one, `jobs: JobInput`."""

    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.params[:0] = _parameters()

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Click drops the `--`, after which files and the command cannot be told apart.
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        if not ctx.resilient_parsing:
            ctx.params["jobs"] = _take_input(ctx, args[end + 1 :])
        return rest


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
        click.Option(
            ["--env"],
            metavar="NAME[=VALUE]",
            multiple=True,
            help="Set a variable. NAME alone takes its value from your environment.",
        ),
        click.Option(
            ["--env-file"],
            type=path,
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
            click.Option([f"--{option}"], metavar=metavar, help=meaning)
            for option, (metavar, meaning) in _FIELDS.items()
        ),
        click.Option(["--strict"], is_flag=True, help="Refuse fields that would be ignored."),
    ]


def _take_input(ctx: click.Context, command: list[str]) -> JobInput:
    take = ctx.params.pop
    files, rows, env_files = take("files"), take("rows"), take("env_file")
    given = {option: take(option.replace("-", "_")) for option in _FIELDS}
    fields = {option: value for option, value in given.items() if value is not None}
    # What fits does not depend on what is run.
    if not (files or command or (fields and ctx.command.name == "fit")):
        ctx.fail("Give a FILE, or a command after --.")
    if len(rows) > 1:
        ctx.fail("--rows takes one file.")
    if [*files, *rows, *env_files].count("-") > 1:
        ctx.fail("Only one input can be -, which is stdin.")
    table = rows[0] if rows else None
    return JobInput(
        files, command, table, take("env"), env_files, take("secret"), take("strict"), fields
    )
