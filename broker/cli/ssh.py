"""`broker ssh`."""

import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from broker.cli.completion import complete_ids
from broker.cli.options import not_empty, rank_option, redis_url_option
from broker.cli.output import say, show

if TYPE_CHECKING:
    from broker.remote.access import RemoteAccess


@click.command()
@click.argument("job_id", metavar="ID", required=False, shell_complete=complete_ids)
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@click.option("-t", "--tty", is_flag=True, help="Give the command a terminal.")
@click.option(
    "-i",
    "--identity",
    metavar="FILE",
    callback=not_empty,
    help="Use this private key. FILE.pub must exist. Default: ~/.config/broker/ssh-key.",
)
@click.option(
    "--config",
    is_flag=True,
    help="Print an entry for ~/.ssh/config. Without ID, the entry serves every job.",
)
@click.option(
    "--proxy", metavar="USER@HOST", help="Act as that entry's ProxyCommand. ssh runs this."
)
@rank_option
@redis_url_option
def ssh(
    job_id: str | None,
    command: Sequence[str],
    tty: bool,
    identity: str | None,
    config: bool,
    proxy: str | None,
    rank: int,
    redis_url: str | None,
) -> None:
    """Log in to a running job with SSH.

    The job needs `ssh: true` in its spec, and sshd in its image. As with ssh, the job's shell runs
    COMMAND. Add the entry that --config prints to ~/.ssh/config, and ssh, rsync and editors can
    reach a job as the host ID.broker or ID-RANK.broker.

    \b
    Examples:
      broker ssh 3f9c
      broker ssh 3f9c --rank 1 -- nvidia-smi
      broker ssh --config
    """
    from broker.cli.streams import run_with_access
    from broker.remote import openssh
    from broker.remote.ssh import EVERY_HOST, login_of

    if proxy is not None:
        if job_id or config or rank:
            raise click.UsageError("--proxy takes no ID, --config or --rank.")
        _run_proxy(proxy, openssh.public_key_of(openssh.identity(identity)), redis_url)
    if config and command:
        raise click.UsageError("--config takes no command.")
    if job_id is not None:
        host, user = run_with_access(
            redis_url, lambda access: login_of(access.dialer, job_id, rank)
        )
    elif config and not rank:
        host, user = EVERY_HOST, "root"
    else:
        raise click.UsageError("Give a job's ID.")
    key = openssh.identity(identity)
    if config:
        _print_entry(host, user, key, redis_url)
        return
    options = [f"-o{each}" for each in openssh.options(user, key, {})]
    words = ["ssh", "-F", os.devnull, *options, *(["-t"] if tty else []), "--", host, *command]
    # Not on the command line, where others could read its password.
    variables = {"BROKER_REDIS_URL": redis_url} if redis_url else {}
    os.execve(openssh.program("ssh"), words, os.environ | variables)


def _print_entry(host: str, user: str, key: Path, redis_url: str | None) -> None:
    """It names this shell's settings, because an editor is often started without them."""
    from broker.remote import openssh
    from broker.store.address import Address
    from broker.store.signing_key import KeyFile

    variables = {n: os.environ[n] for n in ("BROKER_PREFIX", "BROKER_USER") if os.environ.get(n)}
    if signing_key := os.environ.get("BROKER_SIGNING_KEY"):
        variables["BROKER_SIGNING_KEY"] = str(KeyFile(signing_key).path.absolute())
    address = Address.resolve(redis_url)
    if str(address) == address.url:
        variables["BROKER_REDIS_URL"] = address.url
    else:
        say("The Redis URL may hold a password, and is left out. ssh will need BROKER_REDIS_URL.")
    options = openssh.options(user, key, variables)
    show(f"Host {host}")
    for option in options:
        show(f"  {option}")


def _run_proxy(login: str, public_key: str, redis_url: str | None) -> NoReturn:
    import asyncio

    from broker.cli.streams import attach, run_with_access
    from broker.remote.ssh import connection

    user, _, host = login.rpartition("@")

    async def relay_connection(access: "RemoteAccess") -> int:
        async with connection(access.dialer, host, user, public_key) as sshd:
            relay = asyncio.create_task(attach(sshd))
            # ssh stops its proxy with SIGHUP. The tunnel must still be closed.
            asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, relay.cancel)
            with suppress(asyncio.CancelledError):
                return await relay
        return 0

    click.get_current_context().exit(run_with_access(redis_url, relay_connection))
