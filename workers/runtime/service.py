"""A worker process: every served context side by side, until a signal or a fault in our code."""

import asyncio
import signal
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress

import structlog
from redis.exceptions import BusyLoadingError, OutOfMemoryError, RedisError

from broker.errors import BrokerError
from broker.store.address import Address
from broker.store.connection import explained
from broker.store.keys import Keys
from workers.admin.check_redis import durability_risks, require_supported
from workers.cluster.selection import ContextSelection, select_contexts
from workers.config.settings import Settings
from workers.kube.auth.contexts import Contexts
from workers.kube.connections import allow_many_connections
from workers.ledger.lease import register
from workers.ledger.roster import stay_listed
from workers.ledger.rules import RulesLedger
from workers.ledger.scripts import Scripts
from workers.monitoring.health import answer
from workers.runtime.context_worker import ContextWorker, first
from workers.runtime.rules_sync import RulesSync

_log = structlog.get_logger()


def serve(
    address: Address,
    settings: Settings,
    only: Sequence[str],
    load: Callable[[], Contexts],
    monitor: socket.socket | None = None,
    path: str | None = None,
) -> None:
    """Stopping never touches pods: the next worker reports how they ended.

    `monitor` is the socket on which a monitor asks for the contexts' health. `path` is the file
    that `settings` came from, which SIGHUP reads again.
    """
    selection = select_contexts(settings, load(), only)
    for name in selection.lacking:
        _log.warning("skipping an allowed context that this worker lacks", context=name)
    allow_many_connections()
    with suppress(asyncio.CancelledError):
        asyncio.run(_serve(address, settings, selection, load, monitor, path))
    _log.info("stopped")


async def _serve(
    address: Address,
    settings: Settings,
    selection: ContextSelection,
    load: Callable[[], Contexts],
    monitor: socket.socket | None,
    path: str | None,
) -> None:
    allowed = list(selection.allowed)
    scripts = Scripts(address.connect(timeout=30), address.prefix)
    rules = RulesSync(RulesLedger(scripts), settings, path)
    workers = {
        name: ContextWorker(address, rules, each, allowed, load)
        for name, each in selection.served.items()
    }
    _cancel_on_signals()
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, rules.reload)
    remaining = set(workers)

    async def run(name: str) -> None:
        try:
            await workers[name].run()
        except* BrokerError as errors:
            # One context's refusal is no reason to stop serving the others.
            remaining.remove(name)
            if not remaining:
                raise
            _log.error("not serving this context", error=str(first(errors)))

    try:
        async with scripts.redis, asyncio.TaskGroup() as tasks:
            if monitor:
                tasks.create_task(answer(monitor, lambda: [w.health() for w in workers.values()]))
            await _greet(address, allowed)
            tasks.create_task(stay_listed(scripts, list(workers), settings.policy))
            for name in workers:
                tasks.create_task(run(name))
    except* BrokerError as errors:
        raise first(errors) from None


async def _greet(address: Address, allowed: list[str]) -> None:
    """A Redis that is absent from the start is more likely a wrong URL than an outage."""
    async with address.connect(timeout=10) as redis:
        try:
            await require_supported(redis)
            with suppress(OutOfMemoryError):  # Each context reports that, and waits for room.
                await register(redis, address.prefix, allowed)
            for risk in await durability_risks(redis, Keys(address.prefix)):
                _log.warning("Redis may lose jobs", problem=risk.problem, remedy=risk.remedy)
        except BusyLoadingError:
            _log.info("Redis is still loading its data")
        except (RedisError, OSError) as error:
            raise explained(error, address) from None


def _cancel_on_signals() -> None:
    main = asyncio.current_task()
    assert main is not None

    def stop() -> None:
        # A second signal must not cut short the handing back of the lease.
        if not main.cancelling():
            main.cancel()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop)
