"""Simulates how long 8-GPU jobs wait with and without reservations, and what that costs.

python -m benchmarks.waiting FOLDER
"""

import argparse
import random
import sys
from pathlib import Path
from statistics import mean

from benchmarks.alibaba import Task, read_tasks
from benchmarks.simulator import Context, Job, OwnerQuota, Simulation, demand_for
from workers.config.settings import Scheduling
from workers.queueing.cycle import SchedulerConfig
from workers.sandbox.nodes import node_manifest

_NODES, _GPUS = 16, 128
_MAX_RUN = 4 * 3600
_WARM_UP, _END = 4 * 3600, 52 * 3600


def workload(sizes: list[Task], lengths: list[int], load: float, seed: int) -> list[Job]:
    """Poisson arrivals that ask for `load` of the GPUs."""
    rng = random.Random(seed)
    rate = load * _GPUS / (mean(task.gpus for task in sizes) * mean(lengths))
    demands = {gpus: demand_for(gpus) for gpus in {task.gpus for task in sizes}}
    jobs, now = [], 0.0
    while (now := now + rng.expovariate(rate)) < _END:
        jobs.append(Job(demands[rng.choice(sizes).gpus], rng.choice(lengths), now))
    return jobs


def measure(jobs: list[Job], rules: SchedulerConfig, strict: bool = False) -> tuple[float, float]:
    """Utilisation in percent while jobs arrive, and the worst wait of an 8-GPU job in hours."""
    nodes = [node_manifest(f"n{n}", "A100", 8, 96, "768Gi") for n in range(_NODES)]
    Simulation(Context(nodes, rules), strict=strict).run(jobs)
    used = sum(job.gpu_seconds(_WARM_UP, _END) for job in jobs)
    worst = max((job.started or 0) - job.arrives for job in jobs if job.gpus == 8)
    return 100 * used / (_GPUS * (_END - _WARM_UP)), worst / 3600


def read(folder: Path) -> tuple[list[Task], list[int]]:
    sizes = [task for task in read_tasks(folder, "multigpu50") if task.gpus]
    return sizes, [min(t.seconds, _MAX_RUN) for t in read_tasks(folder) if t.seconds and t.gpus]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10, 15))
    parser.add_argument("--loads", type=float, nargs="+", default=[0.9, 0.95, 1.0])
    given = parser.parse_args()
    sizes, lengths = read(given.folder)
    never, usual = (
        SchedulerConfig(lambda _: OwnerQuota(), None),
        SchedulerConfig(lambda _: OwnerQuota(), Scheduling().reserve_after),
    )
    policies = {"in order": (never, True), "skipping": (never, False), "reserving": (usual, False)}
    met = True
    for load in given.loads:
        means = {}
        for name, policy in policies.items():
            runs = [measure(workload(sizes, lengths, load, seed), *policy) for seed in given.seeds]
            used, worst = means[name] = [mean(each) for each in zip(*runs, strict=True)]
            print(f"load {load:.0%}, {name:9}: {used:.1f}% used, worst 8-GPU wait {worst:.2f} h")
        lost = means["skipping"][0] - means["reserving"][0]
        cut = 1 - means["reserving"][1] / means["skipping"][1]
        print(f"  reserving costs {lost:.1f} points and cuts the worst wait by {cut:.0%}")
        met = met and lost <= 2 and cut >= 0.2
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
