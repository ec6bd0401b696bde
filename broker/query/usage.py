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
        if edge is None:
            return _used(present, totals, {})
        return _used(edge * 1000, totals, {bucket: stored[bucket] for bucket in later[edge]})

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
    later = dict(zip(latest, contents, strict=False))
    until = clock[0] * 1000 + clock[1] // 1000 + 1
    used, means = _used(until, totals, {}), defaultdict[str, list[float]](lambda: [0.0] * count)
    for back, edge in enumerate(edges):
        if back:
            later = {(step, edge): contents[len(latest) + back - 1]}
        totals = _before(edge * 1000, totals, later)
        used, after = _used(edge * 1000, totals, {}), used
        for series, millis in (after - used).items():
            means[series.partition("\t")[2]][-1 - back] += millis / (until - edge * 1000)
        until = edge * 1000
    return edges[-1], means


def _before(
    time: int, totals: dict[str, str], later: dict[Bucket, dict[str, str]]
) -> dict[str, str]:
    """The totals as they stood before those buckets."""
    gpus = Counter({series: int(text.split()[0]) for series, text in totals.items()})
    for lines in later.values():
        gpus.subtract({series: int(text.split()[0]) for series, text in lines.items()})
    return {
        name: f"{gpus[name]} {used} {time}" for name, used in _used(time, totals, later).items()
    }


def _used(time: int, totals: dict[str, str], later: dict[Bucket, dict[str, str]]) -> Counter[str]:
    """GPU-milliseconds up to `time`, which is in milliseconds too."""
    used: Counter[str] = Counter()
    for series, text in totals.items():
        gpus, total, at = map(int, text.split())
        used[series] = total + gpus * (time - at)
    for (_, start), lines in later.items():
        for series, text in lines.items():
            slope, offset = map(int, text.split())
            used[series] -= offset + slope * (time - start * 1000)
    return used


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
