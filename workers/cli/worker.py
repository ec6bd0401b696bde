"""`broker worker`."""

import gc
import os
import sys
from collections.abc import Sequence
from socket import socket
from typing import TYPE_CHECKING

import click

from broker.cli.options import Listen, listen_option, redis_url_option
from workers.cli.options import config_option, contexts_option, require_worker_extra

if TYPE_CHECKING:
    from broker.store.address import Address
    from workers.runtime.processes import Watch

_ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000


@click.command()
@config_option
@contexts_option
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
    envvar="BROKER_LOG_LEVEL",
    help="How much to log. Default: BROKER_LOG_LEVEL, or info.",
)
@click.option(
    "--processes",
    type=click.IntRange(1),
    default=1,
    metavar="N",
    help="Divide the contexts among up to N processes, to use more cores. Default: 1.",
)
@listen_option(None, "Serve /healthz, /readyz and /metrics")
@redis_url_option
def worker(
    config: str | None,
    contexts: tuple[str, ...],
    log_level: str,
    processes: int,
    listen: Listen | None,
    redis_url: str | None,
) -> None:
    """Run jobs on the allowed Kubernetes contexts.

    If a context already has a worker, this one stands by, and takes over when the other stops.
    Stopping a worker leaves its jobs running. SIGHUP reads the worker config's rules again.

    \b
    Examples:
      broker worker
      broker worker --config workers.yaml --context east
      broker worker --listen 0.0.0.0:9464
    """
    # The imports make most of the heap and no garbage, so collections would find nothing.
    gc.disable()
    require_worker_extra()

    from broker.store.address import Address
    from workers.admin.config_file import read_settings
    from workers.cluster.selection import select_contexts
    from workers.kube.auth.contexts import load_contexts
    from workers.runtime.log_format import configure_logging
    from workers.runtime.processes import serve_apart, serve_here
    from workers.runtime.service import serve

    configure_logging(log_level)
    address, settings = Address.resolve(redis_url), read_settings(config)
    watch = _monitor(address, listen) if listen else None
    gc.freeze()
    # Nearly all that a pod's JSON allocates is freed by counting, so collect less often too.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    gc.enable()

    def serve_these(names: Sequence[str], health_socket: socket | None) -> None:
        serve(address, settings, names, lambda: load_contexts(os.environ), health_socket, config)

    def served() -> list[str]:
        return list(select_contexts(settings, load_contexts(os.environ), contexts).served)

    if processes > 1:
        sys.exit(serve_apart(serve_these, served(), processes, watch))
    elif watch:
        serve_here(serve_these, served(), watch)
    else:
        serve_these(contexts, None)


def _monitor(address: "Address", listen: Listen) -> "Watch":
    """Takes the port at once, so that a busy one is refused before any work begins."""
    import structlog

    from workers.monitoring.server import Monitor, bind

    listener = bind(*listen)
    os.register_at_fork(after_in_child=listener.close)
    structlog.get_logger().info("listening", address=str(Listen(*listener.getsockname()[:2])))
    return lambda health_clients: Monitor(address, health_clients).start(listener)
