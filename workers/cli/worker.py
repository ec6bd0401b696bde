"""`broker worker`."""

import gc
import os
import sys
from collections.abc import Sequence

import click

from broker.cli.options import redis_url_option
from workers.cli.options import config_option, contexts_option, require_worker_extra


@click.command()
@config_option
@contexts_option
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
    envvar="BROKER_LOG_LEVEL",
    help="Default: BROKER_LOG_LEVEL, or info.",
)
@click.option(
    "--processes",
    type=click.IntRange(1),
    default=1,
    metavar="N",
    help="Share the contexts out among up to N processes, to use more cores. Default: 1.",
)
@redis_url_option
def worker(
    config: str | None,
    contexts: tuple[str, ...],
    log_level: str,
    processes: int,
    redis_url: str | None,
) -> None:
    """Run jobs on the allowed Kubernetes contexts.

    A second worker for a context stands by. Stopping a worker leaves its jobs running.

    \b
    Examples:
      broker worker
      broker worker --config workers.yaml --context east
    """
    require_worker_extra()

    from broker.store.address import Address
    from workers.configuration import read_settings, select_contexts
    from workers.kube.contexts import load_contexts
    from workers.log_format import configure_logging
    from workers.processes import serve_apart
    from workers.service import serve

    configure_logging(log_level)
    address, settings = Address.resolve(redis_url), read_settings(config)
    # The imports are most of the heap, and each full collection would walk them all again.
    gc.freeze()

    def serve_these(names: Sequence[str]) -> None:
        serve(address, settings, names, lambda: load_contexts(os.environ))

    if processes == 1:
        serve_these(contexts)
    else:
        served = select_contexts(settings, load_contexts(os.environ), contexts).served
        sys.exit(serve_apart(serve_these, list(served), processes))
