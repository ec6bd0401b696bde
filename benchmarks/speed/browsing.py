"""The dashboard's answers, with a million jobs and with a thousand."""

import json
import re
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection
from statistics import median
from typing import Any

from benchmarks.rig import Rig, rig
from benchmarks.speed.figures import Figure, wait_for
from benchmarks.speed.scenery import plain_redis, start_installation, sweep
from workers.sandbox.nodes import node_manifest
from workers.sandbox.processes import Process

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
        yield from _group(servers)


def _group(servers: Rig) -> Iterator[Figure]:
    """Each job has a result, written as a worker would, since running so many takes an hour."""
    store = plain_redis(servers)
    start_installation(servers, "group")
    client, served = servers.client("group"), _start_dashboard(servers, "group")
    sent = [job.id for job in client.submit_iter(sweep(100_000, group="g"))]
    wait_for(lambda: not store.exists("group:commands"), step=0.2)
    with store.pipeline(transaction=False) as writes:
        for number, job_id in enumerate(sent):
            writes.hset(
                f"group:job:{job_id}", "result", json.dumps({"loss": number * 7919 % 99991})
            )
        writes.execute()
    page, began = "api/group?name=g&sort=result.loss", time.perf_counter()
    yield Figure(
        "a group of 100,000: the first answer", _seconds(served, page), "s", ("at most", 1)
    )
    wait_for(lambda: not _get(served, page)["loading"], step=0)
    yield Figure("  until all of it is read", time.perf_counter() - began, "s")
    yield Figure(
        "  another order",
        _seconds(served, page.replace("=result", "=-result")),
        "s",
        ("at most", 1),
    )
    pairs = [(_seconds(served, "api/jobs"), _seconds(served, page)) for _ in range(_SAMPLES)]
    base, full = (median(each) for each in zip(*pairs, strict=True))
    yield Figure(
        "  a refresh, against a page of jobs",
        full / base,
        "x",
        ("at most", 4),
        f"{full * 1000:.1f} ms",
    )


def _filled(servers: Rig, name: str, count: int) -> str:
    """The address of a dashboard over that many queued jobs."""
    store = plain_redis(servers)
    start_installation(servers, name)
    for number in range(_OWNERS):
        client = servers.client(name, f"owner-{number}")
        deque(client.submit_iter(sweep(count // _OWNERS)), maxlen=0)
    wait_for(lambda: not store.exists(f"{name}:commands"), step=0.2)
    wait_for(lambda: not store.info("persistence")["aof_rewrite_in_progress"], step=0.2)
    served = _start_dashboard(servers, name)
    assert sum(each["jobs"]["queued"] for each in _get(served, "api/overview")["owners"]) == count
    return served


def _start_dashboard(servers: Rig, name: str) -> str:
    process = Process(
        [sys.executable, "-m", "broker", "dashboard", "--listen", "0"],
        # Away from any signing key that the developer has.
        env=servers.environment(name) | {"XDG_CONFIG_HOME": str(servers.folder)},
        log=servers.folder / f"dashboard-{name}.log",
    )
    servers.running.callback(process.stop)
    address = re.compile(r"http://(127\.0\.0\.1:\d+)/")
    process.wait_until(lambda: bool(address.search(process.last_output())), "The dashboard")
    return str(address.findall(process.last_output())[0])


def _get(served: str, path: str) -> Any:
    with closing(HTTPConnection(served, timeout=30)) as connection:
        connection.request("GET", f"/{path}")
        response = connection.getresponse()
        assert response.status == 200, response.read()
        return json.load(response)


def _seconds(served: str, path: str) -> float:
    began = time.perf_counter()
    _get(served, path)
    return time.perf_counter() - began
