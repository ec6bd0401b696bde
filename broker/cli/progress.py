"""How many jobs are in each state, kept up to date on stderr."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from broker.cli.output import say
from broker.model.records import END_STATES, STATES

_PLAIN_INTERVAL = 1.0


class Tally:
    def __init__(self) -> None:
        self.states: dict[str, str] = {}
        self.counts: dict[str, int] = dict.fromkeys(STATES, 0)

    def note(self, job_id: str, state: str) -> None:
        if before := self.states.get(job_id):
            self.counts[before] -= 1
        self.states[job_id] = state
        self.counts[state] += 1

    def __str__(self) -> str:
        ended = sum(self.counts[state] for state in END_STATES)
        parts = ", ".join(f"{count:,} {state}" for state, count in self.counts.items() if count)
        return f"{ended:,}/{len(self.states):,} ended: {parts}" if parts else ""


def showing(summary: Callable[[], str], *, plain: bool) -> AbstractContextManager[None]:
    """`summary` is called from another thread, and holds no text of users."""
    return _lines(summary) if plain or not sys.stderr.isatty() else _live(summary)


@contextmanager
def _lines(summary: Callable[[], str]) -> Iterator[None]:
    done = threading.Event()

    def report() -> None:
        last, finished = "", False
        with suppress(OSError):
            while not finished:
                finished = done.wait(_PLAIN_INTERVAL)
                if (line := summary()) != last:
                    say(last := line)

    thread = threading.Thread(target=report, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextmanager
def _live(summary: Callable[[], str]) -> Iterator[None]:
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("dots")

    def render() -> Spinner:
        spinner.update(text=Text(summary()))
        return spinner

    console = Console(stderr=True)
    try:
        with Live(console=console, get_renderable=render, transient=True, redirect_stdout=False):
            yield
    finally:
        if line := summary():
            say(line)
