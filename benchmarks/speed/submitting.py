"""Getting a flood of jobs in, and serving others meanwhile."""

import asyncio
import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import median

import orjson
from arq import ArqRedis

from benchmarks.rig import Rig, rig
from benchmarks.speed.figures import Figure, wait_for
from benchmarks.speed.scenery import JOB, plain_redis, start_installation, sweep

_JOBS = 100_000
_BASELINE_JOBS = 5_000
_LONG_SCRIPT = "python train.py\n" + "# a long script\n" * 1000


def measure() -> Iterator[Figure]:
    with rig() as servers:
        yield from _rates(servers)
        yield from _during_a_flood(servers)
        yield from _start_up(servers)


async def _arq_rate(url: str) -> float:
    async with ArqRedis.from_url(url) as arq:
        arq.job_serializer = orjson.dumps
        began = time.perf_counter()
        for job in sweep(_BASELINE_JOBS):
            await arq.enqueue_job("launch", job, _queue_name="baseline")
        return _BASELINE_JOBS / (time.perf_counter() - began)


def _rates(servers: Rig) -> Iterator[Figure]:
    store, client = plain_redis(servers), servers.client("rates")
    worker = start_installation(servers, "rates")
    before = asyncio.run(_arq_rate(servers.redis.url))
    began = time.perf_counter()
    client.submit_many(sweep(_JOBS))
    sent = _JOBS / (time.perf_counter() - began)
    wait_for(lambda: store.zcard("rates:index:queued:bench") == _JOBS)
    queued = _JOBS / (time.perf_counter() - began)
    worker.stop()
    baseline = (before + asyncio.run(_arq_rate(servers.redis.url))) / 2
    against = f"against {baseline:,.0f}/s"
    yield Figure(
        "submit_many, against enqueue_job",
        sent / baseline,
        "x",
        ("at least", 10),
        f"{sent:,.0f}/s {against}",
    )
    yield Figure(
        "until all are queued, the same",
        queued / baseline,
        "x",
        ("at least", 8),
        f"{queued:,.0f}/s",
    )


def _during_a_flood(servers: Rig) -> Iterator[Figure]:
    store, flooder, other = (
        plain_redis(servers),
        servers.client("flood"),
        servers.client("flood", "other"),
    )
    start_installation(servers, "flood")
    store.config_set("slowlog-log-slower-than", 1000)
    store.config_set("slowlog-max-len", 100_000)
    store.slowlog_reset()
    before = store.info("memory")["used_memory"]
    flooder.submit_many(sweep(_JOBS, run=_LONG_SCRIPT))

    began = time.perf_counter()
    job = other.submit(JOB)
    wait_for(lambda: other.status(job.id).state == "queued", step=0.005)
    served = time.perf_counter()
    assert other.cancel(job.id).state == "cancelled"
    cancelled = time.perf_counter()
    behind = _JOBS - store.zcard("flood:index:queued:bench")
    assert behind, "the flood was over too soon to measure anything"
    yield Figure(
        "another owner's job is queued, in a flood",
        served - began,
        "s",
        ("at most", 1),
        f"{behind:,} still submitted",
    )
    yield Figure("a cancel is served, in a flood", cancelled - served, "s", ("at most", 1))

    wait_for(lambda: not store.exists("flood:commands"))
    longest = max(each["duration"] for each in store.slowlog_get(100_000)) / 1000
    store.slowlog_reset()
    yield Figure("the longest that a script held Redis", longest, "ms", ("at most", 50))
    each = (store.info("memory")["used_memory"] - before) / _JOBS
    yield Figure(
        "Redis for each waiting job", each, "B", ("at most", 1500), "a 16 KB script shared"
    )


def _start_up(servers: Rig) -> Iterator[Figure]:
    commands = {
        "baseline": ["-c", "import pydantic, redis"],
        "broker --help": ["-m", "broker", "--help"],
        "broker jobs": ["-m", "broker", "jobs"],
    }
    # As after an install, with bytecode.
    environment = servers.environment("rates") | {"PYTHONDONTWRITEBYTECODE": ""}
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(11):
        for name, arguments in commands.items():
            began = time.perf_counter()
            subprocess.run(
                [sys.executable, *arguments], env=environment, capture_output=True, check=True
            )
            times[name].append(time.perf_counter() - began)
    baseline = median(times.pop("baseline"))
    for name, seconds in times.items():
        detail = f"{median(seconds) * 1000:.0f} ms against {baseline * 1000:.0f}"
        yield Figure(
            f"{name}, against importing pydantic and redis",
            median(seconds) / baseline,
            "x",
            ("at most", 2),
            detail,
        )
