"""All that the checker is given, read with plain Redis and HTTP calls."""

import json
from dataclasses import dataclass, field

from redis import Redis

from benchmarks.chaos.audit import History
from broker.types import Json


@dataclass
class Evidence:
    specs: dict[str, Json]
    """By key, the jobs that were acknowledged."""
    ids: dict[str, set[str]]
    cancelled: set[str]
    """The ids that a cancel was sent for."""
    ledger: dict[str, Json]
    """By id: `state`, `exit_code`, `attempts`, and how many of those `spent` a retry."""
    events: list[Json]
    history: History
    leftovers: list[str] = field(default_factory=list)
    crashes: list[str] = field(default_factory=list)
    given: dict[str, dict[str, set[str]]] = field(default_factory=dict)
    """By key, the digests that each field of a job's result may be."""
    leaks: list[str] = field(default_factory=list)
    """The places that hold a secret's value."""
    masked: int = 0
    """The saved logs in which a value was masked."""
    min_runtime: float = 0


def read_ledger(redis: Redis) -> dict[str, Json]:
    names = list(redis.scan_iter("broker:job:*", count=1000))
    pipeline = redis.pipeline(transaction=False)
    for name in names:
        pipeline.hmget(name, "state", "exit_code", "attempts", "failures", "interruptions")
    return {
        name.rpartition(":")[2]: {
            "state": state,
            "exit_code": json.loads(exit_code or "null"),
            "attempts": json.loads(f"[{attempts or ''}]"),
            "spent": sum(int(count or 0) for count in spent),
        }
        for name, (state, exit_code, attempts, *spent) in zip(
            names, pipeline.execute(), strict=True
        )
    }


def read_events(redis: Redis) -> list[Json]:
    events, after = [], "-"
    while page := redis.xrange("broker:events", after, count=5000):
        events += [json.loads(fields["event"]) for _, fields in page]
        after = f"({page[-1][0]}"
    return events
