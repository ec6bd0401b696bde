"""`broker cp`."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from broker.cli.options import connect, not_empty, rank_option, redis_url_option, wait_option
from broker.cli.output import counted, say, show
from broker.errors import NotFound

if TYPE_CHECKING:
    from broker.model.records import Job
    from broker.remote.access import RemoteAccess
    from broker.remote.unpacking import Unpacked

_BY_ID = re.compile(r"([0-9a-fA-F]{3,24}):(.*)", re.DOTALL)
_BY_NAME = re.compile(r"([^/:]+):(.*)", re.DOTALL)
_MAX_LABEL = 80


@click.command()
@click.argument("source")
@click.argument("target")
@click.option(
    "--group",
    metavar="NAME",
    callback=not_empty,
    help="Fetch the outputs of your jobs in this group, each job's into a folder of its own.",
)
@rank_option
@wait_option
@redis_url_option
def cp(
    source: str, target: str, group: str | None, rank: int, wait: bool, redis_url: str | None
) -> None:
    """Copy files to or from a running job, or fetch the outputs of ended jobs.

    Write the path in the job as ID:PATH. If TARGET is a folder or ends in /, the copy goes inside
    that folder. The job's image must have sh and tar. With --group, SOURCE is one of the jobs'
    outputs, or . for all of them.

    \b
    Examples:
      broker cp config.yaml 3f9c:/tmp/
      broker cp 3f9c:checkpoints ./saved
      broker cp --group lr-sweep . ./runs
    """
    from broker.cli.streams import run_with_access
    from broker.remote.copying import Copier

    if group:
        if wait or not (source and target):
            raise click.UsageError("--group takes an output or ., a local folder, and no --wait.")
        _fetch_group(group, None if source == "." else source, Path(target), rank, redis_url)
        return
    there, into = _BY_ID.fullmatch(source), _BY_ID.fullmatch(target)
    if not (there or into):
        there, into = _BY_NAME.fullmatch(source), _BY_NAME.fullmatch(target)
    if not (source and target and bool(there) != bool(into)):
        raise click.UsageError(
            "Exactly one of SOURCE and TARGET must be ID:PATH. If a local path looks like ID:PATH, "
            "write ./ before it."
        )

    async def copy(access: "RemoteAccess") -> None:
        if there:
            job = await access.job(there[1], wait=wait)
            _say_skipped(await access.copy_from(job, there[2], target, rank))
        elif into:
            job = await access.job(into[1], wait=wait)
            await Copier(access.dialer, job.id, rank).put(source, into[2])

    run_with_access(redis_url, copy)


def _fetch_group(
    group: str, only: str | None, folder: Path, rank: int, redis_url: str | None
) -> None:
    from broker.cli.streams import run_with_access

    client = connect(redis_url)
    jobs = list(client.jobs(owner=client.owner, group=group))
    if not jobs:
        raise NotFound(f"The group {group} has no jobs of {client.owner}.")

    async def fetch(access: "RemoteAccess") -> int:
        fetched = 0
        for job in jobs:
            place = folder / _folder_name(job)
            if job.ended and (copies := await access.download(job.id, place, rank, only)):
                fetched += 1
                show(str(place))
                _say_skipped(copies)
        return fetched

    fetched, unended = run_with_access(redis_url, fetch), sum(not job.ended for job in jobs)
    rest = f" {counted(unended, 'job')} had yet to end." if unended else ""
    if not fetched:
        raise NotFound(f"No job of the group {group} has left {only or 'any outputs'}.{rest}")
    say(f"Fetched the outputs of {fetched:,} of {counted(len(jobs), 'job')}.{rest}")


def _folder_name(job: "Job") -> str:
    """Its id sets it apart. The rest is for people, and is made safe for any file system."""
    label = ",".join(filter(None, [job.name, *map("=".join, job.params.items())]))
    label = re.sub(r"[^\w=,.+-]+", "_", label, flags=re.ASCII)[:_MAX_LABEL].lstrip(".-")
    return f"{label}-{job.id[:12]}".lstrip("-")


def _say_skipped(copies: Iterable["Unpacked"]) -> None:
    for copy in copies:
        for skipped in copy.skipped:
            say(f"Left out {skipped}")
