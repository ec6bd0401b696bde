"""Whole jobs a second, against Kubernetes' Job controller, and what each job costs."""

import asyncio
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from statistics import median
from typing import NamedTuple

from kubernetes_asyncio.client import BatchV1Api

from benchmarks.rig import Rig, cpu_seconds, rig
from benchmarks.speed.figures import Figure, wait_for
from benchmarks.speed.scenery import add_namespace, plain_redis, pods_in, start_installation, sweep
from broker.types import Json
from workers.kube.api import Resource, ResourceType
from workers.kube.watch import Watch, WatchHandler
from workers.sandbox import programs
from workers.sandbox.agent.containers import SECONDS
from workers.sandbox.nodes import node_manifest
from workers.sandbox.processes import Process

_JOBS = 600
_JOBS_UNTUNED = 100
_NODES = 20
_TURNS = 3
_TUNED = ("--kube-api-qps=2000", "--kube-api-burst=2000", "--concurrent-job-syncs=32")


class _BrokerRun(NamedTuple):
    """Jobs a second until the last has ended, and until its pod is gone."""

    ended: float
    cleaned: float
    costs: Mapping[tuple[str, str], float]
    """For each job, by measure and unit."""


def measure() -> Iterator[Figure]:
    """In turns, each on a new control plane, since one that has held more objects is slower."""
    untuned = _by_the_controller(_JOBS_UNTUNED, ())
    turns = [(_by_the_broker(), _by_the_controller(_JOBS, _TUNED)) for _ in range(_TURNS)]
    ours, tuned = [own for own, _ in turns], median(theirs for _, theirs in turns)
    ended, cleaned = median(run.ended for run in ours), median(run.cleaned for run in ours)
    ratios = [own.ended / theirs for own, theirs in turns]
    yield Figure(
        "whole jobs a second, against the tuned Job controller",
        median(ratios),
        "x",
        ("at least", 1.0),
        f"{ended:.0f}/s against {tuned:.0f}/s; turns from {min(ratios):.2f} to {max(ratios):.2f}",
    )
    yield Figure(
        "the same, until our logs are saved and our pods are gone",
        median(own.cleaned / theirs for own, theirs in turns),
        "x",
        detail=f"{cleaned:.0f}/s",
    )
    yield Figure(
        "whole jobs a second, against the default Job controller",
        ended / untuned,
        "x",
        detail=f"against {untuned:.1f}/s",
    )
    for name, unit in ours[0].costs:
        yield Figure(f"{name} for each job", median(run.costs[name, unit] for run in ours), unit)


def _add_nodes(servers: Rig) -> None:
    servers.create_all("Node", [node_manifest(f"n{n}", "NVIDIA-L4", 8) for n in range(_NODES)])
    servers.start_agent()


def _by_the_broker() -> _BrokerRun:
    with rig() as servers:
        _add_nodes(servers)
        worker = start_installation(servers, "whole")
        store, rest = plain_redis(servers), servers.planes["east"].rest
        client, totals = servers.client("whole"), partial(_totals, servers, worker)
        before, began = totals(), time.perf_counter()
        client.submit_many(sweep(_JOBS, envs={SECONDS: 0}))
        wait_for(lambda: store.zcard("whole:index:succeeded:bench") == _JOBS, step=0.1)
        ended = time.perf_counter() - began
        wait_for(lambda: not rest.get(pods_in("whole"), limit=1)["items"], step=0.1)
        cleaned = time.perf_counter() - began
        costs = {name: (total - before[name]) / _JOBS for name, total in totals().items()}
    return _BrokerRun(_JOBS / ended, _JOBS / cleaned, costs)


def _totals(servers: Rig, worker: Process) -> dict[tuple[str, str], float]:
    info = plain_redis(servers).info("everything")
    counts = {name: each["calls"] for name, each in info.items() if name.startswith("cmdstat_")}
    api_server = servers.planes["east"].processes["kube-apiserver"]
    return {
        ("the worker's API calls", ""): _pod_calls(servers),
        ("Lua scripts run", ""): counts.get("cmdstat_evalsha", 0),
        ("Redis commands, those inside scripts too,", ""): sum(counts.values()),
        ("Redis's CPU", "ms"): (info["used_cpu_sys"] + info["used_cpu_user"]) * 1000,
        ("the worker's CPU", "ms"): cpu_seconds(worker) * 1000,
        ("the API server's CPU", "ms"): cpu_seconds(api_server) * 1000,
        ("Redis's memory, once ended,", "B"): info["used_memory"],
    }


def _pod_calls(servers: Rig) -> int:
    """On pods and their logs. The scheduler and the node agent use other subresources."""
    calls = r'apiserver_request_total\{.*resource="pods".*subresource="(log)?",verb="(?!LIST|WATCH)'
    return _sum_of(servers.planes["east"].rest.get("/metrics"), calls)


def _sum_of(metrics: str, pattern: str) -> int:
    lines = filter(re.compile(pattern).match, metrics.splitlines())
    return sum(int(float(line.split()[-1])) for line in lines)


def _by_the_controller(count: int, flags: Sequence[str]) -> float:
    """Jobs a second until the last is complete. The Jobs and their pods are left behind."""
    with rig() as servers:
        _add_nodes(servers)
        add_namespace(servers, "jobs")
        command = [
            programs.find("kube-controller-manager"),
            f"--kubeconfig={servers.kubeconfig}",
            "--controllers=job-controller",
            "--leader-elect=false",
            "--secure-port=0",
            *flags,
        ]
        controller = Process(command, cwd=servers.folder, log=servers.folder / "controller.log")
        servers.running.callback(controller.kill)
        asyncio.run(_run_jobs(servers, ["warm-up"]))
        return count / asyncio.run(_run_jobs(servers, [f"train-{n}" for n in range(count)]))


class _Completions(WatchHandler):
    """Counts the Jobs that are complete."""

    def __init__(self, names: Sequence[str]) -> None:
        self.done = asyncio.Event()
        self._left = set(names)

    def put(self, job: Json, /) -> None:
        if "completionTime" in job["status"]:
            self._left.discard(job["metadata"]["name"])
        if not self._left:
            self.done.set()


async def _run_jobs(servers: Rig, names: Sequence[str]) -> float:
    """Creates the Jobs, 32 at once, and returns the seconds until all are complete."""
    async with servers.api() as api, asyncio.timeout(600):
        jobs, seen = Resource(api, ResourceType("Job", BatchV1Api), "jobs"), _Completions(names)
        watching = asyncio.create_task(Watch(jobs, seen).run())
        began = time.perf_counter()
        await asyncio.gather(*(jobs.create(_plain_job(name)) for name in names))
        await seen.done.wait()
        watching.cancel()
        return time.perf_counter() - began


def _plain_job(name: str) -> Json:
    """What a user would write by hand for the same work."""
    variables = {SECONDS: "0", "SEED": name, "LR": "0.01"}
    main = {
        "name": "main",
        "image": "python:3.12-slim",
        "command": ["python", "train.py"],
        "env": [{"name": key, "value": value} for key, value in variables.items()],
        "resources": {"limits": {"nvidia.com/gpu": "1", "cpu": "1", "memory": "1G"}},
    }
    template = {"spec": {"restartPolicy": "Never", "containers": [main]}}
    return {"metadata": {"name": name}, "spec": {"backoffLimit": 0, "template": template}}
