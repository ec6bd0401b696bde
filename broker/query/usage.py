"""GPU time over a range, from what workers/ledger/lua/lib/meter.lua writes.

An owner's use of a model, added up over all time, is a sum of straight lines: one starts at each
moment that GPUs are taken or given back. `usage:total` holds the sum of them all, and a bucket
the sum of those that start within it. So the use up to any bucket's edge is the total less the
later buckets, whatever the number of jobs.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime

from broker.errors import InvalidInput
from broker.model.records import Usage
from broker.store.connection import Connection

_DAY = 86_400
TIERS = ((1, 600), (60, 6 * 3600), (3600, 93 * _DAY), (_DAY, 1100 * _DAY))
"""The seconds that one bucket covers, and how long such buckets are kept."""

Bucket = tuple[int, int]
"""Its step and its start."""


class _Meter:
    """Each series' GPU-milliseconds, as one straight line over Unix milliseconds."""

    def __init__(self, totals: dict[str, str]) -> None:
        self._slopes, self._intercepts = Counter[str](), Counter[str]()
        for series, text in totals.items():
            gpus, total, at = map(int, text.split())
            self._slopes[series], self._intercepts[series] = gpus, total - gpus * at

    def subtract(self, buckets: dict[Bucket, dict[str, str]]) -> None:
        """Takes the meter back to where it stood before these, the latest buckets."""
        for (_, start), lines in buckets.items():
            for series, text in lines.items():
                slope, offset = map(int, text.split())
                self._slopes[series] -= slope
                self._intercepts[series] -= offset - slope * start * 1000

    def used_by(self, time: int) -> Counter[str]:
        return Counter(
            {each: self._intercepts[each] + slope * time for each, slope in self._slopes.items()}
        )


def edge_before(time: float, now: float) -> int:
    """As finely as buckets of that age are kept."""
    step = next((step for step, kept in TIERS if now - time <= kept), _DAY)
    return int(time // step * step)


def buckets_from(edge: int, now: float) -> Iterator[Bucket]:
    """The fewest that cover all time from `edge`, including what is written as they are read."""
    while edge % _DAY or edge <= now + _DAY:
        step = max(step for step, _ in TIERS if edge % step == 0)
        yield step, edge
        edge += step


def checked_range(
    since: float | datetime | None, until: float | datetime | None
) -> tuple[float, float]:
    first, last = _seconds("since", since, -math.inf), _seconds("until", until, math.inf)
    if first > last:
        raise InvalidInput("The range ends before it starts: since is later than until.")
    return first, last


async def read_usage(
    connection: Connection,
    since: float | datetime | None,
    until: float | datetime | None,
    owner: str | None,
) -> list[Usage]:
    keys = connection.keys
    first, last = checked_range(since, until)
    clock, metered = await connection.many([("TIME",), ("HGET", keys.meta, "metered")])
    now = clock[0] + clock[1] / 1e6
    if metered is None or last <= int(metered) or first >= now:
        return []
    start = edge_before(first, now) if first > int(metered) else None
    end = edge_before(last, now) if last < now else None
    later = {edge: _kept_buckets(edge, now) for edge in (start, end) if edge is not None}
    wanted = list({bucket for buckets in later.values() for bucket in buckets})
    clock, totals, *contents = await connection.many(
        [("TIME",), ("HGETALL", keys.usage_total)]
        + [("HGETALL", keys.usage_bucket(*bucket)) for bucket in wanted],
        atomic=True,
    )
    stored = dict(zip(wanted, contents, strict=True))
    present = clock[0] * 1000 + clock[1] // 1000

    def used_by(edge: int | None) -> Counter[str]:
        meter = _Meter(totals)
        if edge is None:
            return meter.used_by(present)
        meter.subtract({bucket: stored[bucket] for bucket in later[edge]})
        return meter.used_by(edge * 1000)

    used = used_by(end) - (Counter() if start is None else used_by(start))
    covered = {"since": start or int(metered), "until": end or present / 1000}
    rows = [(series.partition("\t"), millis) for series, millis in used.items()]
    return [
        Usage(owner=name, model=model, gpu_hours=millis / 3_600_000, **covered)
        for (model, _, name), millis in sorted(rows, key=lambda row: row[0][::-1])
        if owner in (None, name)
    ]


async def read_gpus_over_time(
    connection: Connection, step: int, count: int
) -> tuple[int, dict[str, list[float]]]:
    """The start, and each owner's mean number of GPUs in each step from then until now."""
    keys, (now, _) = connection.keys, await connection.one("TIME")
    edges = [now // step * step - step * back for back in range(count)]
    latest = list(buckets_from(edges[0], now))
    clock, totals, *contents = await connection.many(
        [("TIME",), ("HGETALL", keys.usage_total)]
        + [("HGETALL", keys.usage_bucket(*each)) for each in latest]
        + [("HGETALL", keys.usage_bucket(step, edge)) for edge in edges[1:]],
        atomic=True,
    )
    # The buckets of each step, newest first. The step that has not ended has several.
    steps = [dict(zip(latest, contents, strict=False))]
    steps += [{(step, e): c} for e, c in zip(edges[1:], contents[len(latest) :], strict=True)]
    meter, until = _Meter(totals), clock[0] * 1000 + clock[1] // 1000 + 1
    means = defaultdict[str, list[float]](lambda: [0.0] * count)
    at_end = meter.used_by(until)
    for back, (edge, buckets) in enumerate(zip(edges, steps, strict=True)):
        meter.subtract(buckets)
        at_start = meter.used_by(since := edge * 1000)
        for series, millis in (at_end - at_start).items():
            means[series.partition("\t")[2]][-1 - back] += millis / (until - since)
        until, at_end = since, at_start
    return edges[-1], means


def _kept_buckets(edge: int, now: float) -> list[Bucket]:
    kept = TIERS[-1][1]
    if edge + _DAY < now - kept:
        oldest = datetime.fromtimestamp(now - kept, UTC)
        raise InvalidInput(
            f"Usage is kept by date only from {oldest:%Y-%m-%d} on. To include earlier usage, give "
            "no start time."
        )
    return list(buckets_from(edge, now))


def _seconds(name: str, time: float | datetime | None, default: float) -> float:
    if time is None:
        return default
    if isinstance(time, datetime):
        return time.timestamp()
    if not isinstance(time, int | float) or math.isnan(time):
        raise InvalidInput(f"{name} must be a datetime, or Unix seconds.")
    return time
