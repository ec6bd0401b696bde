"""The `broker` command. Modules here import pydantic, redis and rich only once they need them."""

import atexit
import gc

import click

from broker.cli.access import exec_, port_forward
from broker.cli.changing import cancel, hold, limit, release, reprioritize, requeue, retry
from broker.cli.completion import completion
from broker.cli.contexts import contexts
from broker.cli.cp import cp
from broker.cli.dashboard import dashboard
from broker.cli.events import events
from broker.cli.fit import fit
from broker.cli.gpus import gpus
from broker.cli.jobs import jobs, status, wait
from broker.cli.keygen import keygen
from broker.cli.logs import logs
from broker.cli.options import redis_url_option
from broker.cli.render import render
from broker.cli.root import RootGroup
from broker.cli.secrets import secret
from broker.cli.shell import shell
from broker.cli.ssh import ssh
from broker.cli.submit import submit
from broker.cli.teams import teams
from broker.cli.usage import usage

__all__ = ["main"]

_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


@click.group(
    cls=RootGroup,
    sections={
        "Submitting": [submit, shell, fit, render],
        "Following jobs": [jobs, status, logs, wait, events],
        "Changing jobs": [cancel, retry, hold, release, limit, reprioritize, requeue],
        "Into a running job": [exec_, ssh, cp, port_forward],
        "Clusters": [gpus, teams, usage, contexts, dashboard],
        "Setting up": [secret, keygen, completion],
    },
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="kube-broker", message="%(package)s %(version)s")
@redis_url_option
def main(redis_url: str | None) -> None:
    """Run GPU jobs on Kubernetes clusters, through Redis.

    \b
    Examples:
      broker sandbox -- broker submit --wait job.yaml
      broker jobs --state running

    \b
    Exit codes:
      0  The command succeeded.
      1  A job did not succeed, or the request was refused.
      2  The input is not valid.
      3  Redis, or a worker that the command needs, cannot be reached.
      4  The --timeout ran out.
    """
    if click.get_current_context().invoked_subcommand in main.commands:
        # Collections during the imports and at the exit took a quarter of a short command's time.
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
