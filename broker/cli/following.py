"""Waits for jobs to end, for `wait` and `submit --wait`."""

import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext

import click
import orjson

from broker.cli.logs import showing_log
from broker.cli.output import say
from broker.cli.progress import StateCounts, showing
from broker.cli.views import show_jobs
from broker.client import Client
from broker.model.records import Job


class JobWaiter:
    """Follows jobs to their end, and keeps the latest of each in the order of first sight."""

    def __init__(self) -> None:
        self._states = StateCounts()
        # As JSON, which takes a fraction of a model's memory.
        self._jobs: dict[str, str] = {}

    @property
    def ids(self) -> list[str]:
        return list(self._jobs)

    def record(self, job: Job) -> None:
        self._states.record(job.id, job.state)
        self._jobs[job.id] = job.model_dump_json()

    def follow(
        self,
        client: Client,
        ids: Iterable[str],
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
        try:
            with showing(self._states.__str__, plain=as_json or log), streaming:
                looked = False
                for job in client.watch(ids, timeout):
                    if not (looked or job.ended):
                        looked = True
                        _warn_if_unserved(client)
                    self.record(job)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(
                "The jobs go on. Follow them with `broker wait`, or stop them with `broker cancel`."
            )
            raise
        finally:
            show_jobs(map(orjson.loads, self._jobs.values()), as_json)
        if self._states.counts["succeeded"] < len(self._jobs):
            click.get_current_context().exit(1)


def _warn_if_unserved(client: Client) -> None:
    if not any(context.ready for context in client.contexts()):
        say("No context is ready, so the jobs wait for a worker. See `broker contexts`.")
