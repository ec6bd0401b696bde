"""The scheduler's own time from a pod's end to the next start, as lines and nodes grow.

python -m benchmarks.passes
"""

import time
from statistics import median

from benchmarks.simulator import Context, Job, OwnerQuota, Simulation, demand_for
from workers.queueing.cycle import SchedulerConfig
from workers.sandbox.nodes import node_manifest

_ENDS = 100


def milliseconds(nodes: int, lines: int, reserve_after: float | None) -> float:
    """The cluster is full, and one job ends each second. An end takes two passes."""
    manifests = [node_manifest(f"n{n}", "A100", 8, 96, "768Gi") for n in range(nodes)]
    whole = demand_for(8)
    jobs = [Job(whole, 10 + n if n < 10 else 1e9) for n in range(nodes)]
    shapes = [demand_for(8, 2000 + n) for n in range(lines)]
    jobs += [Job(shapes[n % lines], 10, arrives=1) for n in range(1000)]
    moments: list[float] = []
    simulation = Simulation(
        Context(manifests, SchedulerConfig(lambda _: OwnerQuota(), reserve_after))
    )
    simulation.run(jobs, until=10 + _ENDS, check=lambda: moments.append(time.process_time()))
    return 1000 * median(moments[n] - moments[n - 1] for n in range(-_ENDS, 0))


def main() -> None:
    for nodes, lines in ((50, 1), (5000, 1), (50, 1000), (5000, 1000)):
        plain, overdue = milliseconds(nodes, lines, 600), milliseconds(nodes, lines, 1)
        print(f"{nodes} nodes, {lines} lines: {plain:.2f} ms; with all overdue, {overdue:.2f} ms")


if __name__ == "__main__":
    main()
