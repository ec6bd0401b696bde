"""The dashboard's answers, with a million jobs and with a thousand."""

import time
from collections import deque
from collections.abc import Iterator
from statistics import median

from benchmarks.rig import Rig, rig
from benchmarks.speed.figures import Figure, wait_for
from benchmarks.speed.scenery import plain_redis, start_installation, sweep
from tests.support.dashboard import Dashboard, dashboard
from workers.sandbox.nodes import node_manifest

_OWNERS = 20
_SAMPLES = 100


def measure() -> Iterator[Figure]:
    with rig() as servers:
        # Cordoned, so that the jobs wait and are not rejected.
        node = node_manifest("n", "NVIDIA-L4", 1, agent=False) | {"spec": {"unschedulable": True}}
        servers.planes["east"].rest.create("/api/v1/nodes", node)
        few, many = _filled(servers, "few", 1000), _filled(servers, "many", 1_000_000)
        views = {
            "the newest jobs": ("api/jobs", "api/jobs"),
            "a page halfway down": ("api/jobs?before=500", "api/jobs?before=500000"),
            "one owner's queued jobs": ("api/jobs?owner=owner-0&state=queued",) * 2,
            "the overview": ("api/overview", "api/overview"),
        }
        for view, (short, long) in views.items():
            # By turns, so that both suffer the same noise.
            pairs = [(_seconds(few, short), _seconds(many, long)) for _ in range(_SAMPLES)]
            base, full = (median(each) for each in zip(*pairs, strict=True))
            detail = f"{full * 1000:.1f} ms against {base * 1000:.1f}"
            yield Figure(
                f"{view}, 1,000,000 against 1,000", full / base, "x", ("at most", 2), detail
            )
        search = median(_seconds(many, "api/jobs?text=absent") for _ in range(10))
        yield Figure("a search that finds nothing among 1,000,000", search * 1000, "ms")


def _filled(servers: Rig, name: str, count: int) -> Dashboard:
    store = plain_redis(servers)
    start_installation(servers, name)
    for number in range(_OWNERS):
        client = servers.client(name, f"owner-{number}")
        deque(client.submit_iter(sweep(count // _OWNERS)), maxlen=0)
    wait_for(lambda: not store.exists(f"{name}:commands"), step=0.2)
    wait_for(lambda: not store.info("persistence")["aof_rewrite_in_progress"], step=0.2)
    served = servers.running.enter_context(dashboard(servers.environment(name), servers.folder))
    assert sum(each["jobs"]["queued"] for each in served.json("api/overview")["owners"]) == count
    return served


def _seconds(served: Dashboard, path: str) -> float:
    began = time.perf_counter()
    served.json(path)
    return time.perf_counter() - began
