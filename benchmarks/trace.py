"""Pushes a production trace through `broker submit`, and audits the pods that it led to.

python -m benchmarks.trace FOLDER
"""

import argparse
import asyncio
import json
import subprocess
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from benchmarks.alibaba import Task, read_nodes, read_tasks
from benchmarks.rig import Rig, cpu_seconds, megabytes, rig
from broker.model.quantities import parse_quantity
from workers.kube.watch import Watch

_MAX_RUN_SECONDS = 30


class Audit:
    """Keeps its own books from the API server's events, with none of the worker's arithmetic.

    A pod counts from its creation, against the node that it is pinned to, so a bad choice
    shows even though kube-scheduler would have refused it.
    """

    def __init__(self, nodes: list[dict[str, Any]]) -> None:
        self.room = {n["metadata"]["name"]: n["status"]["allocatable"] for n in nodes}
        self.pods_by_job: defaultdict[str, set[str]] = defaultdict(set)
        self.existing: set[str] = set()
        self.overbooked: set[str] = set()
        self.lists = 0
        self.gpus = self.most_gpus = 0
        self._live: defaultdict[str, dict[str, dict[str, str]]] = defaultdict(dict)

    def begin_list(self) -> None:
        self.lists += 1

    def end_list(self) -> None:
        pass

    def put(self, pod: dict[str, Any], /) -> None:
        uid, spec = pod["metadata"]["uid"], pod["spec"]
        self.pods_by_job[pod["metadata"]["labels"]["broker/job"]].add(uid)
        self.existing.add(uid)
        required = spec["affinity"]["nodeAffinity"][
            "requiredDuringSchedulingIgnoredDuringExecution"
        ]
        node = required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]
        live = self._live[node]
        self.gpus -= int(live.pop(uid, {}).get("nvidia.com/gpu", 0))
        if pod["status"].get("phase") not in ("Succeeded", "Failed"):
            live[uid] = spec["containers"][0]["resources"]["requests"] | {"pods": "1"}
            self.gpus += int(live[uid].get("nvidia.com/gpu", 0))
            self.most_gpus = max(self.most_gpus, self.gpus)
            for resource in live[uid]:
                booked = sum(parse_quantity(each.get(resource, 0)) for each in live.values())
                if booked > parse_quantity(self.room[node].get(resource, 0)):
                    self.overbooked.add(node)

    def remove(self, pod: dict[str, Any], /) -> None:
        self.put(pod | {"status": {"phase": "Failed"}})
        self.existing.remove(pod["metadata"]["uid"])


def job_of(task: Task) -> dict[str, Any]:
    """A minute of the trace lasts a second here."""
    seconds = min(max((task.seconds or 0) / 60, 0.5), _MAX_RUN_SECONDS)
    return {
        "name": task.name,
        "resources": task.resources(),
        "envs": {"BROKER_SANDBOX_SECONDS": f"{seconds:.1f}"},
        "run": "true",
    }


async def submit_and_audit(servers: Rig, jobs: Path, audit: Audit) -> tuple[list[Any], float]:
    command = [sys.executable, "-m", "broker", "submit", "--wait", "--timeout=1h", "--json"]
    async with servers.api() as api:
        watch = Watch(api.pods(), audit)
        watching = asyncio.create_task(watch.run())
        async with asyncio.timeout(60):
            while not watch.current:
                await asyncio.sleep(0.05)
        began = time.monotonic()
        submit = await asyncio.create_subprocess_exec(
            *command, jobs, env=servers.environment(), stdout=subprocess.PIPE
        )
        output, _ = await submit.communicate()
        elapsed = time.monotonic() - began
        for _ in range(600):
            if watching.done() or not audit.existing:
                break
            await asyncio.sleep(0.1)
        if watching.done():
            watching.result()
        watching.cancel()
    return [json.loads(line) for line in output.splitlines()], elapsed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    nodes, tasks = read_nodes(folder), read_tasks(folder)
    audit = Audit(nodes)
    with rig() as servers:
        servers.create_all("Node", nodes)
        servers.start_agent()
        worker = servers.start_worker()
        jobs = servers.folder / "trace.jsonl"
        jobs.write_text("".join(json.dumps(job_of(task)) + "\n" for task in tasks))
        ended, elapsed = asyncio.run(submit_and_audit(servers, jobs, audit))
        memory, cpu = megabytes(worker), cpu_seconds(worker)

    states = Counter(job["state"] for job in ended)
    pods = Counter(len(audit.pods_by_job[job["id"]]) for job in ended)
    print(f"{len(nodes):,} nodes, {len(tasks):,} tasks: {dict(states)}")
    print(f"jobs by their number of pods: {dict(pods)}; pods left: {len(audit.existing)}")
    print(f"overbooked nodes: {len(audit.overbooked)}; most GPUs in use: {audit.most_gpus:,}")
    print(f"wall time {elapsed:.0f} s; worker: {memory:.0f} MB at its peak, {cpu:.0f} s of CPU")
    if audit.lists > 1:
        print("the audit's watch had a gap, so it may have missed pods")
    whole = states == {"succeeded": len(tasks)} and pods == {1: len(tasks)}
    return 0 if whole and audit.lists == 1 and not (audit.overbooked or audit.existing) else 1


if __name__ == "__main__":
    sys.exit(main())
