"""Fills a quarter of the trace's nodes through the broker, and through kube-scheduler alone.

python -m benchmarks.packing FOLDER
"""

import argparse
import asyncio
import random
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.alibaba import Task, read_nodes, read_tasks
from benchmarks.rig import Rig, rig
from broker.types import Json

_GPU = "nvidia.com/gpu"
_QUIET_SECONDS = 8


def gpus_in(nodes: list[Json]) -> int:
    return sum(int(node["status"]["allocatable"][_GPU]) for node in nodes)


def sample(folder: Path, seed: int) -> tuple[list[Json], list[Task]]:
    """Nodes, and shuffled tasks until they ask for all of their GPUs."""
    rng, nodes = random.Random(seed), read_nodes(folder)
    nodes = rng.sample(nodes, len(nodes) // 4)
    tasks = [task for task in read_tasks(folder, "multigpu50") if task.gpus]
    rng.shuffle(tasks)
    chosen, left = [], gpus_in(nodes)
    while left > 0:
        chosen.append(tasks.pop())
        left -= chosen[-1].gpus
    return nodes, chosen


def through_broker(servers: Rig, tasks: list[Task]) -> None:
    servers.start_worker()
    servers.client().submit_many({"resources": each.resources(), "run": "true"} for each in tasks)


def through_kube_scheduler(servers: Rig, tasks: list[Task]) -> None:
    def pod(place: int, task: Task) -> Json:
        asked = task.resources()
        limits = {"cpu": asked["cpus"], "memory": asked["memory"], _GPU: str(task.gpus)}
        container = {"name": "main", "image": "none", "resources": {"limits": limits}}
        return {"metadata": {"name": f"task-{place}"}, "spec": {"containers": [container]}}

    servers.create_all("Pod", (pod(*each) for each in enumerate(tasks)), "default")


async def bound_sizes(servers: Rig) -> list[int]:
    """The GPUs of each pod that kube-scheduler has bound, once it has stopped binding."""
    pods: list[Json] = []
    async with servers.api() as api, asyncio.timeout(600):
        while True:
            await asyncio.sleep(_QUIET_SECONDS)
            listed = await anext(
                api.pods("default").pages(field_selector="spec.nodeName!=", limit=None)
            )
            if pods and len(listed["items"]) == len(pods):
                return [int(p["spec"]["containers"][0]["resources"]["limits"][_GPU]) for p in pods]
            pods = listed["items"]


def measure(
    nodes: list[Json], tasks: list[Task], send: Callable[[Rig, list[Task]], None]
) -> tuple[float, float]:
    with rig() as servers:
        servers.create_all("Node", nodes)
        send(servers, tasks)
        sizes = asyncio.run(bound_sizes(servers))
    return sum(sizes) / gpus_in(nodes), sizes.count(8) / sum(task.gpus == 8 for task in tasks)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    given, met = parser.parse_args(), True
    for seed in given.seeds:
        nodes, tasks = sample(given.folder, seed)
        print(f"seed {seed}: {len(nodes)} nodes, {gpus_in(nodes)} GPUs, {len(tasks)} tasks")
        for name, send in (("kube-scheduler", through_kube_scheduler), ("broker", through_broker)):
            filled, large = measure(nodes, tasks, send)
            print(f"  {name}: {filled:.1%} of GPUs filled, {large:.1%} of 8-GPU jobs placed")
        met = met and filled >= 0.96 and large >= 0.9
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
