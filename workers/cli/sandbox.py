"""`broker sandbox`. A plain install loads this file too, so the sandbox is imported late."""

import os
import shlex
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

import click

from workers.sandbox.errors import SandboxError

_EXTRA = ("arq", "cryptography", "jinja2", "kubernetes_asyncio", "rattler", "structlog")
_NOTICE = (
    "Starting a sandbox with the contexts east (4 L4) and west (4 H100). The GPUs are simulated.\n"
    "The sandbox ignores images: each job's command runs on this machine, as you."
)


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, type=click.UNPROCESSED, metavar="[-- COMMAND...]")
def sandbox(command: tuple[str, ...]) -> None:
    """Start Redis, two local clusters and their worker.

    Without COMMAND, the sandbox prints an `export` line for other terminals, and runs until
    Ctrl-C. With COMMAND, the sandbox runs that command, cleans up, and exits with the command's
    exit code.

    The GPUs are simulated and images are ignored: jobs run on this machine, as you.
    """
    from workers.sandbox.programs import require_linux

    require_linux()
    if not all(map(find_spec, _EXTRA)):
        raise SandboxError(
            "`broker sandbox` needs the `sandbox` extra. Install kube-broker[sandbox]: "
            "in a checkout, run `pip install '.[sandbox]'`."
        )

    from workers.sandbox import foreground
    from workers.sandbox.installation import installation

    if command:
        foreground.require_program(command[0])
    click.echo(_NOTICE, err=True)
    with installation() as started:
        if command:
            sys.exit(foreground.run_command(command, started.settings))
        foreground.wait_for_stop(lambda: _announce(started.settings, started.folder), started.check)


def _announce(settings: Mapping[str, str], folder: Path) -> None:
    line = f"export BROKER_REDIS_URL={shlex.quote(settings['BROKER_REDIS_URL'])}"
    if prefix := os.environ.get("BROKER_PREFIX"):
        line += f" BROKER_PREFIX={shlex.quote(prefix)}"
    click.echo(f"The kubeconfig and the logs are in {folder}.", err=True)
    click.echo("The sandbox is ready, and runs until Ctrl-C. In another terminal, run:", err=True)
    click.echo(line)
