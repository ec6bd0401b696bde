"""What the cluster side's commands share. A plain install loads this too, so it imports little."""

from importlib.util import find_spec

import click

from broker.errors import BrokerError

config_option = click.option(
    "--config",
    metavar="FILE",
    envvar="BROKER_CONFIG",
    help="The worker config. Default: BROKER_CONFIG, or none.",
)

contexts_option = click.option(
    "--context",
    "contexts",
    metavar="NAME",
    multiple=True,
    help="Use only this one of the allowed contexts. You can repeat this option.",
)


def require_worker_extra() -> None:
    if not all(map(find_spec, ("arq", "jinja2", "kubernetes_asyncio", "structlog"))):
        command = click.get_current_context().info_name
        raise BrokerError(
            f"`broker {command}` needs the `worker` extra. Install kube-broker[worker]: "
            "in a checkout, run `pip install '.[worker]'`."
        )
