"""`broker shell`."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from broker.cli.completion import complete_ids
from broker.cli.job_input import OverrideInput, ShellCommand
from broker.cli.options import connect, redis_url_option, seconds_in
from broker.cli.output import say
from broker.cli.views import SHORT_ID, why
from broker.errors import BrokerError, InvalidInput, Refused, Timeout

if TYPE_CHECKING:
    from broker.client import Client
    from broker.remote.access import RemoteAccess

_LEAVE_KEY = b"\x1d"
_DEFAULT_IDLE_SECONDS = 1800
_LOOK_SECONDS = 1.0
_END_SECONDS = 10.0


@click.command(cls=ShellCommand)
@click.argument("job_id", metavar="[ID] [-- PROGRAM]", required=False, shell_complete=complete_ids)
@click.option(
    "--idle",
    metavar="TIME",
    callback=seconds_in,
    help="End the job once nobody has been attached for this long. Default: 30m.",
)
@redis_url_option
def shell(
    job_id: str | None, idle: float | None, overrides: OverrideInput, redis_url: str | None
) -> None:
    """Wait for GPUs, and open a terminal on them.

    Exiting the shell ends the job. Ctrl-] leaves the job running, and `broker shell ID` joins it
    again, in a new shell that finds the same files.

    \b
    Examples:
      broker shell --gpus L4:1 --workdir .
      broker shell 3f9c
    """
    from broker.remote import shell_job

    client, program = connect(redis_url), overrides.command or shell_job.LOGIN
    overrides = replace(overrides, command=[])
    if job_id is None:
        job_id = _submit(client, overrides, _DEFAULT_IDLE_SECONDS if idle is None else idle)
        try:
            _await_start(client, job_id)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(f"Job {client.cancel(job_id).id[:SHORT_ID]} is cancelled.")
            raise
    else:
        if idle is not None or overrides != OverrideInput([], (), (), (), {}):
            raise click.UsageError("With an ID, the job exists, so no option can describe it.")
        job = client.status(job_id)
        if shell_job.MARK not in job.spec.get("envs", ()):
            raise Refused(f"Job {job.id} is not a shell. Use `broker exec -it ID -- bash`.")
        _await_start(client, job_id := job.id)
    _join(client, job_id, program, redis_url)


def _submit(client: "Client", overrides: OverrideInput, idle: float) -> str:
    from broker.remote.shell_job import MIN_IDLE_SECONDS, fields_of

    if not MIN_IDLE_SECONDS <= idle <= 10**8:
        raise click.BadParameter("it must be from 5 seconds to 3 years", param_hint="--idle")
    if (changes := overrides.read()).problems:
        raise InvalidInput(changes.problems)
    job = client.submit(changes.over(fields_of(idle)))
    say(f"Submitted job {job.id[:SHORT_ID]}. Ctrl-C cancels it.")
    return job.id


def _await_start(client: "Client", job_id: str) -> None:
    said = ""
    while (job := client.status(job_id)).state != "running":
        if job.ended:
            raise Refused(f"Job {job.id} has ended as {job.state}. {why(job.model_dump())}".strip())
        if job.message and job.reason != "InLine" and job.message != said:
            say(f"Waiting: {(said := job.message)}")
        with suppress(Timeout):
            next(each for each in client.watch([job_id], _LOOK_SECONDS) if each.state != job.state)


def _join(client: "Client", job_id: str, program: Sequence[str], redis_url: str | None) -> None:
    from broker.cli import streams
    from broker.remote import session, shell_job
    from broker.tunnel.stream import TunnelClosed

    at_terminal = sys.stdin is not None and sys.stdin.isatty()
    rejoin = f"`broker shell {job_id[:SHORT_ID]}` joins the job again, until its --idle runs out."

    async def run(access: "RemoteAccess") -> int:
        size, dialer = streams.window_size() if at_terminal else None, access.dialer
        async with (
            shell_job.attached(dialer, job_id),
            session.start(dialer, job_id, command=program, stdin=True, terminal=size) as remote,
        ):
            with streams.raw_terminal(remote) if at_terminal else nullcontext():
                code = await streams.attach(remote, leave_key=_LEAVE_KEY if at_terminal else b"")
        with suppress(Refused, TunnelClosed):  # The job may end before it has answered.
            await shell_job.end(dialer, job_id)
        return code

    if at_terminal:
        say("Exit the shell to end the job, or press Ctrl-] to leave it running.")
    try:
        code = streams.run_with_access(redis_url, run)
    except streams.Left:
        say(f"You have left. {rejoin}")
        return
    except BrokerError:
        say(rejoin)
        raise
    with suppress(Timeout):
        client.wait(job_id, _END_SECONDS)
    click.get_current_context().exit(code)
