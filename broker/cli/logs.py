"""`broker logs`, and the log that `submit --wait` shows."""

import re
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, TextIO

import click

from broker.cli.options import connect, json_option, redis_url_option
from broker.cli.output import json_line, printable, say
from broker.cli.selecting import id_argument
from broker.errors import BrokerError

if TYPE_CHECKING:
    from broker.client import Client
    from broker.model.records import LogLine

_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")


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

    Once the job's pods are gone, only the last lines of the log are kept.

    \b
    Examples:
      broker logs 3f9c -f
      broker logs 3f9c --rank 0 --tail 50
    """
    lines = connect(redis_url).logs(job_id, follow=follow, tail=tail, rank=rank, attempt=attempt)
    if as_json:
        for line in lines:
            sys.stdout.write(json_line(asdict(line)))
            sys.stdout.flush()
    else:
        _print(lines, sys.stdout, prefixed=rank is None, raw=raw)


def as_text(line: str) -> list[str]:
    """A progress bar's every state is a line, colours go, and other controls are spelt out."""
    parts = _COLOURS.sub("", line).strip("\r").split("\r")
    return ["\t".join(map(printable, part.split("\t"))) for part in parts]


@contextmanager
def showing_log(client: "Client", job_id: str, out: TextIO) -> Iterator[None]:
    """While the body waits for the job. A log that cannot be read does not end the wait."""
    wanted = threading.Event()
    wanted.set()

    def show() -> None:
        lines = client.logs(job_id, follow=True)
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
    attempt = 0
    for line in lines:
        if attempt and line.attempt != attempt:
            say(f"--- Attempt {line.attempt}")
        attempt = line.attempt
        prefix = f"[rank {line.rank}] " if prefixed and line.num_nodes > 1 else ""
        if line.notice:
            say(f"--- {prefix}{line.text}")
        else:
            out.writelines(
                f"{prefix}{each}\n" for each in ([line.text] if raw else as_text(line.text))
            )
            out.flush()
