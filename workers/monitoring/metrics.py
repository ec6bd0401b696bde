"""Redis's snapshot and the worker's health as metrics. docs/operate/monitoring.md lists them.

`broker_worker_*` are this worker's own. Every worker gives the same values for the others.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from workers.monitoring import reasons
from workers.monitoring.health import Health, Role
from workers.monitoring.snapshot import ContextSnapshot, RedisSnapshot, TeamsSnapshot

# Histograms' buckets end at these powers of two: from an eighth of a second to three days.
_POWERS = range(-3, 19)

_Series = Mapping[tuple[str, ...], float]


@dataclass(frozen=True)
class Scrape(Collector):
    """The metrics for one request to /metrics. `snapshot` is None if Redis did not answer."""

    health: Sequence[Health]
    snapshot: RedisSnapshot | None

    def collect(self) -> Iterator[Metric]:
        answered: _Series = {(): self.snapshot is not None}
        yield _gauge("worker_redis_up", "Whether Redis answered this scrape.", "", answered)
        yield from _of_worker(self.health)
        if self.snapshot:
            yield from _of_queue(self.snapshot)
            yield from _of_contexts(self.snapshot.contexts)
            yield from _of_teams(self.snapshot.teams)


def _of_worker(health: Sequence[Health]) -> Iterator[Metric]:
    yield _gauge(
        "worker_role",
        "1 for the role that this worker has in the context.",
        "context role",
        {(each.context, role): each.role == role for each in health for role in get_args(Role)},
    )
    yield _gauge(
        "worker_watch_age_seconds",
        "Since the watch last heard from the API server.",
        "context watch",
        {(each.context, watch): age for each in health for watch, age in each.watch_ages.items()},
    )
    yield _gauge(
        "worker_loop_lag_seconds",
        "The longest stall, in the last 5 minutes, of the event loop that serves the context.",
        "context",
        {(each.context,): each.loop_lag for each in health},
    )
    yield _counter(
        "worker_api_requests",
        "Calls to Kubernetes.",
        "context",
        {(each.context,): each.api_requests for each in health},
    )
    yield _counter(
        "worker_api_errors",
        "Calls to Kubernetes that failed.",
        "context kind",
        {(each.context, kind): count for each in health for kind, count in each.api_errors.items()},
    )
    yield _counter(
        "worker_pods_forbidden",
        "Pods that the worker was not allowed to create, dry runs included.",
        "context",
        {(each.context,): each.pods_forbidden for each in health},
    )


def _of_queue(snapshot: RedisSnapshot) -> Iterator[Metric]:
    jobs: _Series = {(state,): count for state, count in snapshot.jobs.items()}
    yield _gauge("jobs", "Jobs that have not ended.", "state", jobs)
    age: _Series = {(): snapshot.queue_age}
    yield _gauge("queue_age_seconds", "Since the oldest queued job was accepted.", "", age)
    backlog: _Series = {(): snapshot.commands}
    yield _gauge("command_backlog", "Commands on the shared queue.", "", backlog)
    ended = reasons.endings(snapshot.counters, reasons.JOBS)
    yield _counter(
        "jobs_ended",
        "Jobs that have ended.",
        "state reason",
        {(*ending,): count for ending, count in ended.items()},
    )


def _of_contexts(contexts: Mapping[str, ContextSnapshot]) -> Iterator[Metric]:
    for name, help_text, field in (
        ("ready", "Whether it has a worker with a current view of its cluster.", "ready"),
        ("drained", "Whether it has been told to take no more jobs.", "drained"),
        ("attempts", "Its jobs that are starting or running.", "attempts"),
        ("command_backlog", "Commands on its own queue.", "commands"),
    ):
        values: _Series = {(context,): getattr(each, field) for context, each in contexts.items()}
        yield _gauge(f"context_{name}", help_text, "context", values)
    yield _gauge(
        "gpus",
        "Installed accelerators.",
        "context model state",
        {(name, *kind): n for name, each in contexts.items() for kind, n in each.gpus.items()},
    )
    yield _counter(
        "attempts_ended",
        "Attempts that have ended.",
        "context outcome reason",
        {
            (name, *ending): count
            for name, each in contexts.items()
            for ending, count in reasons.endings(each.counters, reasons.ATTEMPTS).items()
        },
    )
    yield _histogram("wait", "From queued to starting.", contexts)
    yield _histogram("launch", "From starting to running.", contexts)


def _of_teams(teams: TeamsSnapshot) -> Iterator[Metric]:
    for field, help_text in (
        ("guaranteed", "The team's guarantee."),
        ("used", "GPUs that the team's jobs have now."),
        ("borrowed", "Those of the used GPUs that are beyond the guarantee."),
        ("waiting", "GPUs that the team's waiting jobs ask for."),
    ):
        values: _Series = {
            (row.team or "", row.model): getattr(row, field)
            for row in teams.rows
            if row.model and (field != "waiting" or teams.has_waiting)
        }
        yield _gauge(f"team_{field}_gpus", help_text, "team model", values)


def _histogram(what: str, help_text: str, contexts: Mapping[str, ContextSnapshot]) -> Metric:
    family = HistogramMetricFamily(f"broker_{what}_seconds", help_text, labels=["context"])
    for name, each in contexts.items():
        own = {
            field.removeprefix(f"{what} "): int(count)
            for field, count in each.counters.items()
            if field.startswith(f"{what} ")
        }
        seconds = own.pop("millis", 0) / 1000
        buckets = [
            (str(2.0**bound), sum(count for power, count in own.items() if int(power) <= bound))
            for bound in _POWERS
        ]
        family.add_metric([name], [*buckets, ("+Inf", sum(own.values()))], seconds)
    return family


def _gauge(name: str, help_text: str, labels: str, series: _Series) -> Metric:
    return _filled(GaugeMetricFamily(f"broker_{name}", help_text, labels=labels.split()), series)


def _counter(name: str, help_text: str, labels: str, series: _Series) -> Metric:
    return _filled(CounterMetricFamily(f"broker_{name}", help_text, labels=labels.split()), series)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, series: _Series) -> Metric:
    for labels, value in series.items():
        family.add_metric(labels, float(value))
    return family
