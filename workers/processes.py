"""Contexts shared out among processes, so that they can use more than one core."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from multiprocessing.connection import wait

import structlog

from broker.errors import BrokerError

# A child adds this to a `BrokerError`'s exit code, to tell it from a crash.
_REFUSED = 100

_log = structlog.get_logger()


def serve_apart(serve: Callable[[Sequence[str]], None], contexts: Sequence[str], count: int) -> int:
    """Returns the exit code. As within one process, a crash stops all, and a refusal does not."""
    # Forked before there is any thread or loop, so that they share the memory of the imports.
    children = [
        multiprocessing.get_context("fork").Process(target=_child, args=(serve, contexts[n::count]))
        for n in range(min(count, len(contexts)))
    ]
    for child in children:
        child.start()

    def stop(*_: object) -> None:
        for child in children:
            child.terminate()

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


def _child(serve: Callable[[Sequence[str]], None], contexts: Sequence[str]) -> None:
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        serve(contexts)
    except BrokerError as error:
        _log.error("not serving these contexts", contexts=list(contexts), error=str(error))
        sys.exit(_REFUSED + error.exit_code)


def _stop_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
