"""The jobs, pods and namespaces that the measurements share."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import Any

import redis

from benchmarks.rig import Rig
from broker import JobSpec
from broker.model.options import options_of
from broker.types import Json
from workers.accelerators.offers import Device
from workers.config.context import ContextConfig, ContextSettings
from workers.kube.api import Api
from workers.kube.watch import Watch, WatchHandler
from workers.manifests.inputs import PodInputs
from workers.manifests.pod import final_pod
from workers.sandbox.processes import Process

JOB: Json = {
    "resources": {"accelerators": "L4:1", "cpus": 1, "memory": 1},
    "run": "python train.py",
}
_L4 = Device("nvidia.com/gpu", "L4", "nvidia", 1, {"nvidia.com/gpu.product": "NVIDIA-L4"})


def sweep(count: int, **fields: Any) -> Iterator[Json]:
    common = JOB | {"name": "train", "group": "sweep"} | fields
    return (common | {"params": {"SEED": str(seed), "LR": "0.01"}} for seed in range(count))


def like_ours(namespace: str, number: int, node: str) -> Json:
    """The manifest that a worker would send."""
    spec, site = (
        JobSpec(**JOB),
        ContextConfig("bare", "east", namespace, "python:3.12-slim", ContextSettings()),
    )
    order = PodInputs(site, "bench", spec, options_of(spec.resources)[0], job_id=f"{number:024x}")
    return final_pod(order, _L4, node)


def pods_in(namespace: str) -> str:
    return f"/api/v1/namespaces/{namespace}/pods"


def add_namespace(servers: Rig, name: str) -> None:
    rest = servers.planes["east"].rest
    rest.create("/api/v1/namespaces", {"metadata": {"name": name}})
    rest.create(f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "default"}})


def start_installation(servers: Rig, name: str, *arguments: str) -> Process:
    """A prefix and a namespace of its own."""
    add_namespace(servers, name)
    return servers.start_worker(name, {"kubernetes": {"namespace": name}}, arguments)


def plain_redis(servers: Rig) -> Any:
    return servers.running.enter_context(
        redis.Redis.from_url(servers.redis.url, decode_responses=True)
    )


class Arrivals(WatchHandler):
    """When a watch first shows each pod, and when it shows it on a node."""

    def __init__(self) -> None:
        self.created: asyncio.Queue[tuple[float, Json]] = asyncio.Queue()
        self.bound: asyncio.Queue[Json] = asyncio.Queue()
        self._stages: dict[str, bool] = {}

    def put(self, pod: Json, /) -> None:
        name, has_node = pod["metadata"]["name"], "nodeName" in pod["spec"]
        if name not in self._stages:
            self.created.put_nowait((time.perf_counter(), pod))
        if has_node and not self._stages.get(name):
            self.bound.put_nowait(pod)
        self._stages[name] = has_node


@asynccontextmanager
async def arrivals(api: Api, namespace: str) -> AsyncIterator[Arrivals]:
    seen = Arrivals()
    watch = Watch(api.pods(namespace), seen)
    task = asyncio.create_task(watch.run())
    try:
        async with asyncio.timeout(180):
            while not watch.current:
                await asyncio.sleep(0.01)
            yield seen
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
