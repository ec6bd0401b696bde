"""Shows on stderr how many jobs have been sent, or are in each state."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TypeVar

from broker.cli.output import say
from broker.model.records import END_STATES, STATES

_PLAIN_INTERVAL = 1.0
_T = TypeVar("_T")


class SendProgress:
    """How many jobs of a submission have been checked and sent."""

    def __init__(self) -> None:
        self.checked = 0
        self.sent = 0

    def checking(self, jobs: Iterable[_T]) -> Iterator[_T]:
        for job in jobs:
            self.checked += 1
            yield job

    def __str__(self) -> str:
        if self.sent:
            return f"{self.sent:,}/{self.checked:,} sent"
        return f"{self.checked:,} checked" if self.checked else ""


class StateCounts:
    """How many of the followed jobs are in each state."""

    def __init__(self) -> None:
        self.states: dict[str, str] = {}
        self.counts: dict[str, int] = dict.fromkeys(STATES, 0)

    def record(self, job_id: str, state: str) -> None:
        if before := self.states.get(job_id):
            self.counts[before] -= 1
        self.states[job_id] = state
        self.counts[state] += 1

    def forget(self, job_id: str) -> None:
        self.counts[self.states.pop(job_id)] -= 1

    def __str__(self) -> str:
        ended = sum(self.counts[state] for state in END_STATES)
        parts = ", ".join(f"{count:,} {state}" for state, count in self.counts.items() if count)
        return f"{ended:,}/{len(self.states):,} ended: {parts}" if parts else ""


def showing(summary: Callable[[], str], *, plain: bool) -> AbstractContextManager[None]:
    """`summary` is called from another thread, and holds no text of users."""
    return _lines(summary) if plain or not sys.stderr.isatty() else _live(summary)


def showing_bar(count: SendProgress, *, plain: bool) -> AbstractContextManager[None]:
    """It leaves nothing on a terminal, and no line elsewhere if the sending is quick."""
    if plain or not sys.stderr.isatty():
        return _lines(count.__str__, at_end=False)
    return _bar(count)


@contextmanager
def _bar(count: SendProgress) -> Iterator[None]:
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table

    def render() -> Table:
        line = Table.grid(padding=(0, 1))
        bar = ProgressBar(count.checked, count.sent, width=30, pulse=not count.sent)
        line.add_row(bar, str(count))
        return line

    console = Console(stderr=True)
    with Live(console=console, get_renderable=render, transient=True, redirect_stdout=False):
        yield


@contextmanager
def _lines(summary: Callable[[], str], *, at_end: bool = True) -> Iterator[None]:
    done = threading.Event()

    def report() -> None:
        last, finished = "", False
        with suppress(OSError):
            while not finished:
                finished = done.wait(_PLAIN_INTERVAL)
                if (at_end or not finished) and (line := summary()) != last:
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
