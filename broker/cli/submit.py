"""`broker submit`."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import click

from broker.cli.options import connect, json_option, redis_url_option, timeout_option
from broker.cli.output import counted, json_line, say
from broker.cli.views import show_jobs
from broker.errors import BrokerError

if TYPE_CHECKING:
    from broker.model.job import JobSpec
    from broker.model.records import SubmittedJob

_IN_MEMORY_BYTES = 8 * 1024 * 1024


@click.command()
@click.argument(
    "files", nargs=-1, required=True, metavar="FILE...", type=click.Path(readable=False)
)
@click.option("--wait", is_flag=True, help="Follow the jobs, and print them as they ended.")
@timeout_option
@click.option("--dry-run", is_flag=True, help="Check and print the jobs. Redis is not needed.")
@json_option
@redis_url_option
def submit(
    files: tuple[str, ...],
    wait: bool,
    timeout: float | None,
    dry_run: bool,
    as_json: bool,
    redis_url: str | None,
) -> None:
    """Submit the jobs in YAML, JSON or JSON Lines files.

    A FILE of - is stdin. Nothing is sent unless every job is valid. The command returns once
    Redis holds the jobs, whether or not a worker is up.

    \b
    Examples:
      broker submit train.yaml
      broker submit --wait --timeout 2h sweep.jsonl
      echo 'run: nvidia-smi' | broker submit --dry-run -
    """
    if timeout is not None and not wait:
        raise click.UsageError("--timeout needs --wait.")
    from broker.jobfiles import read_jobs

    specs = read_jobs(files)
    if dry_run:
        _show_specs(specs, as_json)
        return
    client = connect(redis_url)
    sent = _reported(client.submit_iter(specs))
    if wait:
        from broker.cli.following import Followed

        followed = Followed()
        for job in sent:
            followed.note(job)
        followed.follow(client, followed.ids, timeout, as_json)
        return
    try:
        show_jobs((job.model_dump() for job in sent), as_json)
    except OSError:
        # A reader that leaves early, such as `head`, must not halve the submission.
        deque(sent, maxlen=0)
        raise


def _reported(jobs: Iterable["SubmittedJob"]) -> Iterator["SubmittedJob"]:
    """Passes the jobs on, and says how many were sent, however the sending ends."""
    sent = known = 0
    try:
        for job in jobs:
            sent += 1
            known += not job.new
            yield job
    except (BrokerError, KeyboardInterrupt, GeneratorExit):
        if sent:
            say(
                f"Sending stopped after at least {counted(sent, 'job')}. "
                "Jobs that have a key can be submitted again without running twice."
            )
        raise
    split = f": {sent - known:,} new, {known:,} already known by key" if known else ""
    say(f"Submitted {counted(sent, 'job')}{split}.")


def _show_specs(specs: Iterable["JobSpec"], as_json: bool) -> None:
    """Prints nothing unless all are valid, since the output may be piped into `submit`."""
    from shutil import copyfileobj
    from tempfile import SpooledTemporaryFile

    from broker.jobfiles import as_yaml_item
    from broker.store.submission import check_submission

    spell = json_line if as_json else as_yaml_item
    with SpooledTemporaryFile(_IN_MEMORY_BYTES) as spool:

        def spooled() -> Iterator["JobSpec"]:
            for spec in specs:
                spool.write(spell(spec.as_dict()).encode())
                yield spec

        check_submission(spooled())
        spool.seek(0)
        copyfileobj(spool, sys.stdout.buffer)
