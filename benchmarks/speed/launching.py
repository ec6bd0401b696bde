"""Creating pods: how many a second, and how soon when idle."""

import asyncio
import json
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from statistics import mean, median

from benchmarks.rig import Rig, cpu_seconds, rig
from benchmarks.speed.figures import Figure, percentile, wait_for
from benchmarks.speed.scenery import (
    JOB,
    add_namespace,
    arrivals,
    like_ours,
    pods_in,
    start_installation,
    sweep,
)
from broker import AsyncClient
from broker.types import Json
from workers.kube.errors import ApiError
from workers.manifests.naming import pod_name
from workers.sandbox import programs
from workers.sandbox.nodes import node_manifest

_PODS = 1000
_TURNS = 5
_SAMPLES = 200


def measure_rate() -> Iterator[Figure]:
    """In turns, because one burst varies too much, and a fuller cluster is slower."""
    with rig() as servers:
        _by_posts(servers, "warm-up")
        kubectl = _by_kubectl(servers, "kubectl")
        bare, ours = [_by_posts(servers, "bare")], []
        for turn in range(_TURNS):
            ours.append(_by_the_broker(servers, f"ours-{turn}"))
            bare.append(_by_posts(servers, f"bare-{turn}"))
    ratios = [own / mean(around) for own, around in zip(ours, pairwise(bare), strict=True)]
    yield Figure(
        "pods a second, against 32 bare POSTs at once",
        median(ratios),
        "x",
        ("at least", 0.8),
        f"{median(ours):.0f}/s against {median(bare):.0f}/s; "
        f"turns from {min(ratios):.2f} to {max(ratios):.2f}",
    )
    yield Figure(
        "the same, against kubectl create -f",
        median(ours) / kubectl,
        "x",
        ("at least", 1.2),
        f"against {kubectl:.0f}/s",
    )


def _make_room(servers: Rig, name: str) -> list[str]:
    """Adds nodes for just one burst, and returns each pod's."""
    names = [f"{name}-{n // 8}" for n in range(_PODS)]
    nodes = [node_manifest(each, "NVIDIA-L4", 8, agent=False) for each in names[::8]]
    servers.create_all("Node", nodes)
    return names


def _manifests(servers: Rig, namespace: str) -> list[Json]:
    add_namespace(servers, namespace)
    return [like_ours(namespace, *each) for each in enumerate(_make_room(servers, namespace))]


def _by_posts(servers: Rig, namespace: str) -> float:
    pods = _manifests(servers, namespace)
    return _rate(servers, namespace, lambda: servers.create_all("Pod", pods, namespace, at_once=32))


def _by_kubectl(servers: Rig, namespace: str) -> float:
    file, pods = servers.folder / "pods.json", _manifests(servers, namespace)
    file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": pods}))
    command = [str(programs.find("kubectl")), "create", "-f", str(file)]
    command += [f"--kubeconfig={servers.kubeconfig}", f"--cache-dir={servers.folder}"]
    return _rate(
        servers, namespace, lambda: subprocess.run(command, capture_output=True, check=True)
    )


def _by_the_broker(servers: Rig, name: str) -> float:
    async def submit() -> None:
        """Asks for the last pod by name, since counting them all again and again would slow it."""
        client = AsyncClient(servers.redis.url, owner="bench", prefix=name)
        async with client, servers.api() as api, asyncio.timeout(180):
            last = (await client.submit_many(sweep(_PODS)))[-1]
            pod = pod_name(name, last.id, last.name, 1, 0)
            while True:
                with suppress(ApiError):
                    await api.pods(name).get(pod)
                    return
                await asyncio.sleep(0.1)

    _make_room(servers, name)
    worker = start_installation(servers, name)
    rate = _rate(servers, name, lambda: asyncio.run(submit()))
    worker.stop()
    return rate


def _rate(servers: Rig, namespace: str, create: Callable[[], object]) -> float:
    rest = servers.planes["east"].rest

    def count() -> int:
        page = rest.get(pods_in(namespace), limit=1)
        return len(page["items"]) + int(page["metadata"].get("remainingItemCount", 0))

    began = time.perf_counter()
    create()
    wait_for(lambda: count() == _PODS, step=0.1)
    rate = _PODS / (time.perf_counter() - began)
    # So that the scheduler's backlog is not the next one's to carry.
    unbound = {"fieldSelector": "spec.nodeName=", "limit": 1}
    wait_for(lambda: not rest.get(pods_in(namespace), **unbound)["items"], step=0.5)
    time.sleep(2)
    return rate


def measure_latency() -> Iterator[Figure]:
    with rig() as servers:
        node = node_manifest("a", "NVIDIA-L4", 1000, 1000, "2Ti", agent=False)
        node["status"]["allocatable"]["pods"] = "1000"
        servers.create_all("Node", [node])
        worker = start_installation(servers, "idle")
        time.sleep(3)
        before = cpu_seconds(worker)
        time.sleep(20)
        yield Figure(
            "CPU of an idle worker", (cpu_seconds(worker) - before) * 5, "%", ("at most", 1)
        )
        direct, ours = asyncio.run(_latencies(servers))
    for name, percent, limit in (("median", 50, 4), ("p99", 99, 6)):
        own, bare = percentile(ours, percent), percentile(direct, percent)
        detail = f"{own * 1000:.1f} ms against {bare * 1000:.1f}"
        yield Figure(
            f"submit to pod when idle, against one POST, {name}",
            own / bare,
            "x",
            ("at most", limit),
            detail,
        )


async def _latencies(servers: Rig) -> tuple[list[float], list[float]]:
    """In turns, and each until a watch shows the pod."""
    times: tuple[list[float], list[float]] = ([], [])
    client = AsyncClient(servers.redis.url, owner="bench", prefix="idle")
    async with client, servers.api() as api, arrivals(api, "idle") as seen:
        for number in range(2 * (_SAMPLES + 10)):
            pod = like_ours("idle", number, "a")
            began = time.perf_counter()
            await (client.submit(JOB) if number % 2 else api.pods("idle").create(pod))
            times[number % 2].append((await seen.created.get())[0] - began)
            await seen.bound.get()
            await asyncio.sleep(0.05)
    return times[0][10:], times[1][10:]
