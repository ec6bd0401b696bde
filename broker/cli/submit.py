"""`broker submit`."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import click

from broker.cli.job_input import JobCommand, JobInput
from broker.cli.options import (
    connect,
    json_option,
    none_empty,
    redis_url_option,
    tag_option,
    timeout_option,
)
from broker.cli.output import counted, say
from broker.cli.views import show_jobs
from broker.errors import BrokerError

if TYPE_CHECKING:
    from broker.client import Client
    from broker.model.job import JobSpec
    from broker.model.records import SubmittedJob


@click.command(cls=JobCommand)
@click.option(
    "--wait", is_flag=True, help="Wait for the jobs to end. If there is only one job, show its log."
)
@timeout_option
@tag_option("Put one of your own ids on the jobs and their events. You can repeat this option.")
@click.option(
    "--after",
    metavar="ID",
    multiple=True,
    callback=none_empty,
    help="Start only after this job has succeeded. You can repeat this option.",
)
@click.option(
    "--dry-run",
    is_flag=True,
    help="Check and print the jobs, but send nothing. Redis is not needed.",
)
@json_option
@redis_url_option
def submit(
    jobs: JobInput,
    wait: bool,
    timeout: float | None,
    tags: dict[str, str],
    after: Sequence[str],
    dry_run: bool,
    as_json: bool,
    redis_url: str | None,
) -> None:
    """Submit the jobs in YAML, JSON or JSON Lines files, or a command.

    A FILE may be a folder, or - for stdin. Options override what the files say. Nothing is sent
    unless every job is valid. The command returns once Redis holds the jobs, whether or not a
    worker is up.

    \b
    Examples:
      broker submit train.yaml
      broker submit --gpus L4:1 --wait -- nvidia-smi -L
      broker submit train.yaml --rows sweep.csv --key sweep-1 --group sweep
      echo 'run: nvidia-smi' | broker submit --dry-run -
    """
    if timeout is not None and not wait:
        raise click.UsageError("--timeout needs --wait.")
    read = partial(jobs.read, check_after=True, after=_whole_ids(after, redis_url), tags=tags)
    if dry_run:
        from broker.cli.dry_run import show_specs

        show_specs(read(), as_json)
        return
    client = connect(redis_url)
    # A bar cannot share a terminal with lines that are printed as they come.
    plain = as_json and sys.stdout.isatty()
    sent = _send(client, read(to_run=True), plain, redis_url)
    if wait:
        from broker.cli.following import JobWaiter

        waiter = JobWaiter()
        for job in sent:
            waiter.record(job)
        waiter.follow(client, waiter.ids, timeout, as_json, log=True)
        return
    try:
        show_jobs((job.model_dump() for job in sent), as_json)
    except OSError:
        # A reader that leaves early, such as `head`, must not halve the submission.
        deque(sent, maxlen=0)
        raise


def _whole_ids(given: Sequence[str], redis_url: str | None) -> list[str]:
    from broker.model.identity import is_job_id

    return [each if is_job_id(each) else connect(redis_url).status(each).id for each in given]


def _send(
    client: "Client", specs: Iterable["JobSpec"], plain: bool, redis_url: str | None
) -> Iterator["SubmittedJob"]:
    """Shows how far the sending is, and says how many were sent, however it ends."""
    from broker.cli.first_look import FirstLook
    from broker.cli.progress import SendProgress, showing_bar

    count, look = SendProgress(), FirstLook()
    known, keyed = 0, False
    try:
        with showing_bar(count, plain=plain):
            for job in client.submit_iter(count.checking(look.sampling(specs))):
                count.sent += 1
                look.on_sent(job)
                known += not job.new
                keyed |= job.key is not None
                yield job
    except (BrokerError, KeyboardInterrupt, GeneratorExit):
        if count.sent:
            say(
                f"Sending stopped after at least {counted(count.sent, 'job')}. "
                "Jobs that have a key can be submitted again without running twice."
            )
        raise
    look.require_no_refusal(client)
    split = f": {count.sent - known:,} new, {known:,} already known by key" if keyed else ""
    say(f"Submitted {counted(count.sent, 'job')}{split}.")
    look.report(redis_url)
