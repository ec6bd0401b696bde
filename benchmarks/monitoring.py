"""python -m benchmarks.monitoring [JOBS]: what scrapes, an open port and `broker usage` cost."""

import json
import random
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

from benchmarks.rig import Rig, cpu_seconds, rig
from benchmarks.speed.figures import Figure, wait_for
from benchmarks.speed.scenery import plain_redis, sweep
from workers.ledger import scripts
from workers.sandbox.nodes import node_manifest
from workers.sandbox.ports import LOOPBACK, ReservedPort

_FEW = 1000
_IDLE_SECONDS = 30
_YEAR = 365 * 86_400
_PAST_ATTEMPTS = """
for _, span in ipairs(input) do
  local job, placement = {owner = span[1]}, {accelerators = 'H100:8', gpus = 8}
  meter(job, placement, 1, span[2])
  meter(job, placement, -1, span[3])
end"""


def measure_port(servers: Rig, jobs: int) -> Iterator[Figure]:
    """The one node is cordoned, so that every job waits."""
    node = node_manifest("n", "NVIDIA-L4", 1, agent=False)
    servers.create_all("Node", [node | {"spec": {"unschedulable": True}}])
    port, store = ReservedPort(), plain_redis(servers)
    active = servers.start_worker(arguments=["--listen", str(port.number)])
    standbys = [servers.start_worker(arguments=each) for each in (["--listen", "0"], [])]
    wait_for(lambda: all("standing by" in servers.log_of(each) for each in standbys), step=0.2)
    time.sleep(2)
    before = [cpu_seconds(each) for each in standbys]
    time.sleep(_IDLE_SECONDS)
    on, off = (cpu_seconds(each) - spent for each, spent in zip(standbys, before, strict=True))
    detail = f"{on:.2f} s against {off:.2f} in {_IDLE_SECONDS} s"
    yield Figure("idle CPU, with --listen against without", on / off, "x", ("at most", 1.5), detail)
    for each in standbys:
        each.stop()

    def scrape() -> str:
        connection = HTTPConnection(LOOPBACK, port.number)
        connection.request("GET", "/metrics")
        text = connection.getresponse().read().decode()
        connection.close()
        return text

    seconds = []
    for count in (_FEW, jobs - _FEW):
        deque(servers.client().submit_iter(sweep(count)), maxlen=0)
        wait_for(lambda: not store.exists("broker:commands"), step=0.2)
        wait_for(lambda: not store.info("persistence")["aof_rewrite_in_progress"], step=0.2)
        seconds.append(_typical(scrape))
    [queued] = [line for line in scrape().splitlines() if 'jobs{state="queued"}' in line]
    assert float(queued.split()[1]) == jobs, queued
    active.stop()
    yield _ratio(f"a scrape, {jobs:,} waiting against {_FEW:,}", seconds[1], seconds[0], 2)


def measure_usage(servers: Rig, attempts: int) -> Iterator[Figure]:
    """A year of attempts by 20 owners, put through the real meter."""
    store, chance, now = plain_redis(servers), random.Random(1), time.time()
    library = Path(scripts.__file__).with_name("lua") / "lib"
    parts = [(library / f"{name}.lua").read_text() for name in ("prelude", "meter")]
    script = store.register_script("\n".join([*parts, _PAST_ATTEMPTS]))
    for prefix, count in (("few", _FEW), ("many", attempts)):
        for _ in range(count // _FEW):
            ends = [now - chance.uniform(0, _YEAR) for _ in range(_FEW)]
            spans = [(f"owner-{chance.randrange(20)}", end - 600, end) for end in ends]
            script(args=[prefix, "", "", json.dumps(spans)])
    wait_for(lambda: not store.info("persistence")["aof_rewrite_in_progress"], step=0.2)
    few, many = servers.client("few"), servers.client("many")
    slow, quick = (_typical(lambda c=c: c.usage(since=now - _YEAR / 12)) for c in (many, few))
    yield _ratio(f"a month's usage, {attempts:,} attempts against {_FEW:,}", slow, quick, 5)
    size = sum(store.memory_usage(key) or 0 for key in store.scan_iter("many:usage:*", 10_000))
    yield Figure("Redis memory for that year", size / 1e6, "MB", ("at most", 10))


def _typical(work: Callable[[], object]) -> float:
    samples = []
    for _ in range(101):
        began = time.perf_counter()
        work()
        samples.append(time.perf_counter() - began)
    return median(samples)


def _ratio(measure: str, seconds: float, baseline: float, limit: float) -> Figure:
    detail = f"{seconds * 1000:.1f} ms against {baseline * 1000:.1f}"
    return Figure(measure, seconds / baseline, "x", ("at most", limit), detail)


def main(jobs: int = 1_000_000) -> int:
    met = True
    with rig() as servers:
        for measure in (measure_usage, measure_port):
            for figure in measure(servers, jobs):
                print(figure, flush=True)
                met &= figure.met
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:2])))
