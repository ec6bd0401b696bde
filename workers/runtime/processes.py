"""Contexts shared out among processes, so that they can use more than one core."""

import multiprocessing
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from multiprocessing.connection import wait

import structlog

from broker.errors import BrokerError
from workers.monitoring.health import HealthClient

# A child adds this to a `BrokerError`'s exit code, to tell it from a crash.
_REFUSED = 100

Serve = Callable[[Sequence[str], socket.socket | None], None]
"""Serves these contexts, and answers the monitor on this socket."""
Watch = Callable[[Sequence[HealthClient]], None]
"""Starts the monitor."""

_log = structlog.get_logger()


def serve_here(serve: Serve, contexts: Sequence[str], watch: Watch) -> None:
    ours, theirs = socket.socketpair()
    watch([HealthClient(ours, contexts)])
    serve(contexts, theirs)


def serve_apart(serve: Serve, contexts: Sequence[str], count: int, watch: Watch | None) -> int:
    """Returns the exit code. As within one process, a crash stops all, and a refusal does not."""
    # Forked before there is any thread or loop, so that they share the memory of the imports.
    fork = multiprocessing.get_context("fork")
    children, health_clients = [], []
    # A child that has yet to start its loop must not die of a reload.
    signal.signal(signal.SIGHUP, lambda *_: None)
    for n in range(min(count, len(contexts))):
        ours, theirs = socket.socketpair()
        with theirs:
            children.append(fork.Process(target=_child, args=(serve, contexts[n::count], theirs)))
            children[-1].start()
        health_clients.append(HealthClient(ours, contexts[n::count]))
    if watch:
        watch(health_clients)

    untold = list(children)

    def stop(*_: object) -> None:
        # Once each: a second signal could find a child closing its loop, and kill it.
        while untold:
            untold.pop().terminate()

    def reload(*_: object) -> None:
        for child in untold:
            if child.pid and child.is_alive():
                os.kill(child.pid, signal.SIGHUP)

    signal.signal(signal.SIGHUP, reload)
    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
    running = {child.sentinel: child for child in children}
    crashed = False
    while running:
        for sentinel in wait(list(running)):
            assert isinstance(sentinel, int)
            child = running.pop(sentinel)
            child.join()
            code = child.exitcode or 0
            if code < _REFUSED:
                crashed = crashed or code != 0
                stop()
    refusals = [(child.exitcode or 0) - _REFUSED for child in children]
    return 1 if crashed else max(min(refusals), 0)


def _child(serve: Serve, contexts: Sequence[str], monitor: socket.socket) -> None:
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        serve(contexts, monitor)
    except BrokerError as error:
        _log.error("not serving these contexts", contexts=list(contexts), error=str(error))
        sys.exit(_REFUSED + error.exit_code)


def _stop_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
