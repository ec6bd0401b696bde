"""From a pod's end to the next pod, as the queue, its shapes and the cluster grow."""

import asyncio
import time
from collections import deque
from collections.abc import Iterable, Iterator
from statistics import median
from typing import NamedTuple

from benchmarks.rig import Rig, megabytes, rig
from benchmarks.speed.figures import Figure, wait_for
from benchmarks.speed.scenery import (
    JOB,
    add_namespace,
    arrivals,
    plain_redis,
    start_installation,
    sweep,
)
from broker.types import Json
from workers.sandbox.nodes import node_manifest

_SAMPLES = 100
_SHAPES = 20_000
_PODS_PER_NODE = 10


class _Run(NamedTuple):
    seconds: float
    empty_megabytes: float
    full_megabytes: float
    peak_megabytes: float
    terms: int


def measure_queue() -> Iterator[Figure]:
    with rig() as servers:
        _fill_nodes(servers, range(49))
        few = _turnaround(servers, "few", sweep(1000))
        shapes = _turnaround(servers, "shapes", map(_shaped, range(_SHAPES + 2 * _SAMPLES)))
        yield _ratio(f"a pod's end to the next, {_SHAPES:,} shapes against one", shapes, few, 2)
        many = _turnaround(servers, "many", sweep(1_000_000))
    yield _ratio("the same, 1,000,000 waiting against 1,000", many, few, 1.5)
    detail = f"{many.full_megabytes:.0f} MB against {many.empty_megabytes:.0f}"
    growth = many.full_megabytes / many.empty_megabytes
    yield Figure(
        "worker memory, 1,000,000 waiting against none", growth, "x", ("at most", 1.25), detail
    )


def measure_cluster() -> Iterator[Figure]:
    with rig() as servers:
        _fill_nodes(servers, range(49))
        small = _turnaround(servers, "small", sweep(1000))
        _fill_nodes(servers, range(49, 5000))
        large = _turnaround(servers, "large", sweep(1000))
    yield _ratio("a pod's end to the next, 5,000 nodes against 50", large, small, 2)
    yield Figure(
        "worker memory, 5,000 nodes and 50,000 pods", large.peak_megabytes, "MB", ("at most", 400)
    )
    yield Figure("leases lost meanwhile", large.terms - 1, "", ("at most", 0))


def _shaped(number: int) -> Json:
    return JOB | {"resources": JOB["resources"] | {"memory": f"{1000 + number}M"}}


def _ratio(measure: str, run: _Run, baseline: _Run, limit: float) -> Figure:
    detail = f"{run.seconds * 1000:.1f} ms against {baseline.seconds * 1000:.1f}"
    return Figure(measure, run.seconds / baseline.seconds, "x", ("at most", limit), detail)


def _fill_nodes(servers: Rig, numbers: range) -> None:
    """With the jobs' own model, all of it taken by others' pods."""
    namespace = f"others-{numbers.start}"
    add_namespace(servers, namespace)
    nodes = (node_manifest(f"n{n}", "NVIDIA-L4", _PODS_PER_NODE, agent=False) for n in numbers)
    servers.create_all("Node", nodes)
    amounts = {"limits": {"nvidia.com/gpu": "1", "cpu": "1", "memory": "1Gi"}}
    spec = {
        "automountServiceAccountToken": False,
        "containers": [{"name": "main", "image": "other", "resources": amounts}],
    }
    pods = (
        {"metadata": {"name": f"p{n}-{k}"}, "spec": spec | {"nodeName": f"n{n}"}}
        for n in numbers
        for k in range(_PODS_PER_NODE)
    )
    servers.create_all("Pod", pods, namespace)


def _turnaround(servers: Rig, name: str, jobs: Iterable[Json]) -> _Run:
    """The jobs take turns on the cluster's one free GPU."""
    store, rest = plain_redis(servers), servers.planes["east"].rest
    worker = start_installation(servers, name)
    empty = megabytes(worker, "VmRSS")
    deque(servers.client(name).submit_iter(jobs), maxlen=0)
    wait_for(lambda: not store.exists(f"{name}:commands"), step=0.2)
    wait_for(lambda: not store.info("persistence")["aof_rewrite_in_progress"], step=0.2)
    rest.create("/api/v1/nodes", node_manifest(name, "NVIDIA-L4", 1, agent=False))
    seconds = asyncio.run(_end_pods(servers, name))
    full, peak = megabytes(worker, "VmRSS"), megabytes(worker)
    worker.stop()
    rest.delete(f"/api/v1/nodes/{name}")
    return _Run(seconds, empty, full, peak, servers.log_of(worker).count('"serving"'))


async def _end_pods(servers: Rig, namespace: str) -> float:
    samples = []
    async with servers.api() as api, arrivals(api, namespace) as seen:
        await seen.created.get()
        for _ in range(_SAMPLES + 10):
            pod = await seen.bound.get()
            await asyncio.sleep(0.05)
            name, ended = pod["metadata"]["name"], {"status": {"phase": "Succeeded"}}
            began = time.perf_counter()
            await api.pods(namespace).patch(name, ended, subresource="status")
            samples.append((await seen.created.get())[0] - began)
    return median(samples[10:])
