"""Waits for jobs to end, for `wait` and `submit --wait`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import click
import orjson

from broker.cli.logs import showing_log
from broker.cli.output import say
from broker.cli.progress import StateCounts, showing
from broker.cli.selecting import JobFilter
from broker.cli.views import show_jobs
from broker.client import Client
from broker.errors import NotFound, Timeout
from broker.model.reasons import Reason
from broker.model.records import END_STATES, STATES, Job
from broker.query.deadline import MAX_LATE_READS, Deadline, timed_out


class JobWaiter:
    """Follows jobs to their end, and keeps the latest of each in the order of first sight.

    With `latest`, a job that has been retried, before or during the wait, gives way to its retry.
    """

    def __init__(self, *, latest: bool = False) -> None:
        self._latest = latest
        self._states = StateCounts()
        self._skipped: set[str] = set()
        # As JSON, which takes a fraction of a model's memory.
        self._jobs: dict[str, str] = {}

    @property
    def ids(self) -> list[str]:
        return list(self._jobs)

    def record(self, job: Job) -> None:
        self._states.record(job.id, job.state)
        self._jobs[job.id] = job.model_dump_json()
        if job.reason == Reason.SKIPPED:
            self._skipped.add(job.id)

    def follow_selected(
        self, client: Client, job_filter: JobFilter, timeout: float | None, as_json: bool
    ) -> None:
        """As `follow`. Listing the jobs counts against the timeout."""
        deadline = Deadline(timeout)
        for job in job_filter.jobs(client):
            self.record(job)
            if deadline.overrun_by(1) and (unended := self._first_unended(client, job_filter)):
                self._show(as_json, is_whole=False)
                raise timed_out(f"Job {unended}, and perhaps others, has")
        if not self._jobs:
            # A misspelt group must not pass for a sweep that succeeded.
            raise NotFound("No jobs match.")
        self.follow(client, self._unended(), deadline.remaining, as_json)

    def follow(
        self,
        client: Client,
        ids: Sequence[str],
        timeout: float | None,
        as_json: bool,
        log: bool = False,
    ) -> None:
        """Prints the jobs as they ended, or as they stand if the wait is cut short.

        `log` shows the log meanwhile, if there is just one job.
        """
        streaming: AbstractContextManager[None] = nullcontext()
        if log := log and len(self._jobs) == 1:
            streaming = showing_log(client, self.ids[0], sys.stderr if as_json else sys.stdout)
        is_whole, looked = True, False
        try:
            with showing(self._states.__str__, plain=as_json or log), streaming:
                for job in self._changes(client, ids, Deadline(timeout)):
                    if not (looked or job.ended):
                        looked = True
                        _warn_if_unserved(client)
                    self.record(job)
        except Timeout:
            is_whole = len(self._jobs) >= len(set(ids)) or len(ids) <= MAX_LATE_READS
            raise
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(
                "The jobs go on. Follow them with `broker wait`, or stop them with `broker cancel`."
            )
            raise
        finally:
            self._show(as_json, is_whole=is_whole)
        if self._states.counts["succeeded"] + len(self._skipped) < len(self._jobs):
            click.get_current_context().exit(1)

    def _changes(self, client: Client, ids: Sequence[str], deadline: Deadline) -> Iterator[Job]:
        yield from client.watch(ids, deadline.remaining)
        while self._latest and (retries := self._replace_retried(client)):
            yield from client.watch(retries, deadline.remaining)

    def _replace_retried(self, client: Client) -> list[str]:
        retries = []
        for job_id, latest in zip(self.ids, client.latest_retries(self.ids), strict=True):
            if latest.id != job_id:
                del self._jobs[job_id]
                self._states.forget(job_id)
                self._skipped.discard(job_id)
                self.record(latest)
                retries.append(latest.id)
        return retries

    def _unended(self) -> list[str]:
        return [id for id, state in self._states.states.items() if state not in END_STATES]

    def _first_unended(self, client: Client, job_filter: JobFilter) -> str | None:
        if seen := self._unended():
            return seen[0]
        states = [state for state in job_filter.states or STATES if state not in END_STATES]
        jobs = replace(job_filter, states=states).jobs(client, newest_first=True) if states else ()
        return next((job.id for job in jobs), None)

    def _show(self, as_json: bool, *, is_whole: bool) -> None:
        show_jobs(map(orjson.loads, self._jobs.values()), as_json)
        if not is_whole:
            say(
                f"The time ran out after reading {len(self._jobs):,} jobs, and any others are left "
                "out. `broker jobs` lists them all."
            )


def _warn_if_unserved(client: Client) -> None:
    if not any(context.ready for context in client.contexts()):
        say("No context is ready, so the jobs wait for a worker. See `broker contexts`.")
