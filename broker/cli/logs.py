"""`broker logs`, and the log that `submit --wait` shows."""

import shutil
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, TextIO

import click

from broker.cli.options import connect, json_option, redis_url_option
from broker.cli.output import json_line, printable, say
from broker.cli.selecting import id_argument
from broker.errors import BrokerError
from broker.terminal_text import as_shown

if TYPE_CHECKING:
    from broker.client import Client
    from broker.model.records import LogLine

_CLEAR_LINE = "\r\x1b[K"
_BAR_SECONDS = 1.0


@click.command()
@id_argument
@click.option(
    "-f",
    "--follow",
    is_flag=True,
    help="Wait for the job to start, and keep printing until it ends.",
)
@click.option(
    "--tail", type=click.IntRange(0), metavar="N", help="Print only the last N lines of each rank."
)
@click.option(
    "--rank", type=click.IntRange(0), metavar="N", help="Print only this rank. Default: all ranks."
)
@click.option(
    "--attempt",
    type=click.IntRange(1),
    metavar="N",
    help="Print this attempt. Default: the latest.",
)
@click.option("--raw", is_flag=True, help="Let colours and other control codes through.")
@json_option
@redis_url_option
def logs(
    job_id: str,
    follow: bool,
    tail: int | None,
    rank: int | None,
    attempt: int | None,
    raw: bool,
    as_json: bool,
    redis_url: str | None,
) -> None:
    """Print a job's log.

    Of a very long log, only the start and the end are kept once the job's pods are gone.

    \b
    Examples:
      broker logs 3f9c -f
      broker logs 3f9c --rank 0 --tail 50
    """
    lines = connect(redis_url).logs(
        job_id, follow=follow, tail=tail, rank=rank, attempt=attempt, bars=not (as_json or raw)
    )
    if as_json:
        for line in lines:
            sys.stdout.write(json_line({k: v for k, v in asdict(line).items() if k != "bar"}))
            sys.stdout.flush()
    else:
        _print(lines, sys.stdout, prefixed=rank is None, raw=raw)


def as_text(line: str) -> str:
    """As a terminal would leave the line, with any other controls spelt out."""
    return "\t".join(map(printable, as_shown(line).split("\t")))


@contextmanager
def showing_log(client: "Client", job_id: str, out: TextIO) -> Iterator[None]:
    """While the body waits for the job. A log that cannot be read does not end the wait."""
    wanted = threading.Event()
    wanted.set()

    def show() -> None:
        lines = client.logs(job_id, follow=True, bars=True)
        try:
            _print((each for each in lines if each.attempt and wanted.is_set()), out)
        except (BrokerError, OSError) as error:
            if wanted.is_set():
                say(f"The log is not shown. {error}")

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield
        thread.join()
    finally:
        wanted.clear()


def _print(
    lines: Iterable["LogLine"], out: TextIO, *, prefixed: bool = True, raw: bool = False
) -> None:
    """On a terminal, a progress bar moves in place. Elsewhere it gets a line each second."""
    attempt, bar, next_bar = 0, "", 0.0
    for line in lines:
        if bar:
            out.write(_CLEAR_LINE)
            out.flush()
            bar = ""
        if attempt and line.attempt != attempt:
            say(f"--- Attempt {line.attempt}")
        attempt = line.attempt
        prefix = f"[rank {line.rank}] " if prefixed and line.num_nodes > 1 else ""
        text = prefix + (line.text if raw else as_text(line.text))
        if line.notice:
            say(f"--- {prefix}{line.text}")
        elif not line.bar:
            out.write(f"{text}\n")
        elif out.isatty():
            out.write(bar := text[: shutil.get_terminal_size().columns - 1])
        elif time.monotonic() >= next_bar:
            out.write(f"{text}\n")
            next_bar = time.monotonic() + _BAR_SECONDS
        out.flush()
    if bar:
        out.write("\n")
