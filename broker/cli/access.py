"""`broker exec` and `port-forward`."""

import re
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack, nullcontext
from typing import TYPE_CHECKING

import click

from broker.cli.options import rank_option, redis_url_option, wait_option
from broker.cli.output import say, show
from broker.cli.selecting import id_argument

if TYPE_CHECKING:
    from broker.remote.access import RemoteAccess


@click.command("exec")
@id_argument
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
@click.option(
    "-i/-n",
    "--stdin/--no-stdin",
    default=None,
    help="Send stdin to the command, or do not. By default it is sent unless it is a terminal.",
)
@click.option("-t", "--tty", is_flag=True, help="Give the command a terminal.")
@rank_option
@wait_option
@redis_url_option
def exec_(
    job_id: str,
    command: Sequence[str],
    stdin: bool | None,
    tty: bool,
    rank: int,
    wait: bool,
    redis_url: str | None,
) -> None:
    """Run a command in a running job, and exit with its exit code.

    \b
    Examples:
      broker exec 3f9c -- nvidia-smi
      broker exec 3f9c -it --rank 1 -- bash
    """
    from broker.cli import streams
    from broker.remote import session

    at_terminal = sys.stdin is not None and sys.stdin.isatty()
    reads = (tty or not at_terminal) if stdin is None else stdin
    if tty and reads and not at_terminal:
        say("stdin is not a terminal, so the command runs without a terminal.")
        tty = False

    async def run(access: "RemoteAccess") -> int:
        job = await access.job(job_id, wait=wait)
        size = streams.window_size() if tty else None
        async with session.start(
            access.dialer, job.id, command=command, rank=rank, stdin=reads, terminal=size
        ) as running:
            with streams.raw_terminal(running) if tty and reads else nullcontext():
                return await streams.attach(running, stdin=reads)

    click.get_current_context().exit(streams.run_with_access(redis_url, run))


def _ports(_: click.Context, __: click.Parameter, given: Sequence[str]) -> list[tuple[int, int]]:
    pairs = []
    for text in given:
        match = re.fullmatch(r"(?:([0-9]{0,5}):)?([0-9]{1,5})", text)
        pair = match and (int(match[2] if match[1] is None else match[1] or 0), int(match[2]))
        if not (pair and pair[0] < 2**16 and 0 < pair[1] < 2**16):
            raise click.BadParameter(f"{text!r} is not PORT, LOCAL:PORT or :PORT")
        pairs.append(pair)
    return pairs


@click.command("port-forward")
@id_argument
@click.argument("ports", nargs=-1, required=True, metavar="[LOCAL:]PORT...", callback=_ports)
@click.option(
    "--address", default="127.0.0.1", show_default=True, help="The local address to listen on."
)
@rank_option
@wait_option
@redis_url_option
def port_forward(
    job_id: str,
    ports: list[tuple[int, int]],
    address: str,
    rank: int,
    wait: bool,
    redis_url: str | None,
) -> None:
    """Forward local ports to a running job, until the job ends.

    \b
    Examples:
      broker port-forward 3f9c 6006
      broker port-forward 3f9c 9000:8888 :8265
    """
    from broker.async_client import AsyncClient
    from broker.cli.streams import run_with_access
    from broker.remote.forwarding import forwarding

    if not address.strip():
        raise click.BadParameter("it is empty", param_hint="--address")

    async def run(access: "RemoteAccess") -> None:
        async with AsyncClient(redis_url) as client, AsyncExitStack() as listening:
            job = await access.dialer.check_access((await access.job(job_id, wait=wait)).id, rank)
            for local, far in ports:
                forward = forwarding(
                    access.dialer,
                    job.id,
                    rank,
                    host=address,
                    local_port=local,
                    remote_port=far,
                    failed=lambda error: say(f"A connection failed. {error}"),
                )
                show(
                    f"Forwarding {address}:{await listening.enter_async_context(forward)} -> {far}"
                )
                sys.stdout.flush()
            say(f"Job {job.id} has ended. Its state is {(await client.wait(job.id)).state}.")

    run_with_access(redis_url, run)
