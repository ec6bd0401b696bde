"""Measures how close together a gang's ranks are placed, and how long choosing them takes.

python -m benchmarks.topology
"""

import random
import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations_with_replacement
from statistics import mean, median
from typing import NamedTuple

from benchmarks.rig import rig
from benchmarks.simulator import Context, Job, OwnerQuota, Simulation, demand_for
from benchmarks.speed.figures import Figure, wait_for
from broker.types import Json
from workers.config.settings import Scheduling
from workers.placement.capacity import Capacity, Slot
from workers.placement.requirements import PodRequirements
from workers.queueing.cycle import SchedulerConfig
from workers.sandbox.nodes import node_manifest

GPU = "nvidia.com/gpu"
_LABELS = [f"topology.k8s.aws/network-node-layer-{n}" for n in (1, 2, 3)]
_WARM_UP, _END = 8 * 3600, 56 * 3600
# The GPUs of each pod and the number of pods, with how often such a job comes.
_MIX = {(1, 1): 25, (2, 1): 10, (4, 1): 10, (8, 1): 15}
_MIX |= {(8, 2): 14, (8, 4): 12, (8, 8): 8, (8, 16): 4, (8, 32): 2}

Fabric = Mapping[str, tuple[str, ...]]
"""Each node's switches, widest first."""


def fabric_of(shape: Sequence[int], rng: random.Random) -> Fabric:
    """As in a cloud, a node's name says nothing about its place."""
    paths: list[tuple[str, ...]] = [()]
    for parts in shape[:-1]:
        paths = [(*path, f"s{n}") for path in paths for n in range(parts)]
    places = [path for path in paths for _ in range(shape[-1])]
    rng.shuffle(places)
    return {f"node-{n:04}": path for n, path in enumerate(places)}


def nodes_of(fabric: Fabric, *, labelled: bool = True) -> Iterator[Json]:
    for name, path in fabric.items():
        labels = dict(zip(_LABELS, path, strict=True)) if labelled else {}
        yield node_manifest(name, "NVIDIA-H100", 8, 96, "768Gi", labels=labels, agent=False)


def shared_levels(fabric: Fabric, nodes: Sequence[str]) -> int:
    paths = [fabric[each] for each in nodes]
    return max(n for n in range(len(_LABELS) + 1) if len({path[:n] for path in paths}) == 1)


def crossings(fabric: Fabric, nodes: Sequence[str]) -> int:
    """The switches on a ring's way: 1 for a hop within a rack, and 2 more for each wider level."""
    hops = zip(nodes, [*nodes[1:], nodes[0]], strict=True)
    return sum(2 * (len(_LABELS) - shared_levels(fabric, hop)) + 1 for hop in hops)


def is_as_narrow_as_brute_force(seed: int) -> bool:
    rng = random.Random(seed)
    whole = fabric_of([2, 2, 2, 3], rng)
    fabric = {name: whole[name] for name in rng.sample(sorted(whole), rng.randint(4, 12))}
    capacity, gpus, count = Capacity(), rng.choice([2, 4, 8]), rng.randint(2, 5)
    room = {name: rng.choice([0, 2, 4, 8, 8, 8]) for name in fabric}
    for node in nodes_of(fabric):
        capacity.put_node(node)
    for name, free in room.items():
        capacity.hold_requests(name, name, ((GPU, 8 - free),))

    def fits(nodes: Sequence[str]) -> bool:
        return all(pods * gpus <= room[name] for name, pods in Counter(nodes).items())

    ways = filter(fits, combinations_with_replacement(fabric, count))
    best = max((shared_levels(fabric, each) for each in ways), default=None)
    ours = [slot.node for slot in capacity.place(demand_for(gpus), count) or ()]
    if not ours:
        return best is None
    return len(ours) == count and fits(ours) and shared_levels(fabric, ours) == best


class KueuesMethod(Capacity):
    """Kueue's topology-aware scheduling as its documentation has it, with the rack preferred."""

    def __init__(self, fabric: Fabric) -> None:
        super().__init__()
        self._paths = {name: (*path, name) for name, path in fabric.items()}

    def place(self, requirements: PodRequirements, count: int = 1) -> list[Slot] | None:
        if not (anywhere := super().place(requirements, count)):
            return None
        room = Counter[tuple[str, ...]]()
        for name, path in self._paths.items():
            if pods := max(self.free_on(name, GPU), 0) // requirements.units:
                room.update({path[:n]: pods for n in range(len(path) + 1)})
        holding = (each for each in room if room[each] >= count and len(each) <= len(_LABELS))
        domain = min(holding, key=lambda each: (-len(each), room[each], each))
        return [Slot(node, anywhere[0].device) for node in self._down(room, domain, count)]

    def _down(
        self, room: Mapping[tuple[str, ...], int], domain: tuple[str, ...], count: int
    ) -> list[str]:
        if len(domain) > len(_LABELS):
            return [domain[-1]] * count
        nodes: list[str] = []
        parts = sorted((-pods, path) for path, pods in room.items() if path and path[:-1] == domain)
        while left := count - len(nodes):
            enough = [each for each in parts if -each[0] >= left]
            parts.remove(part := min(enough, key=lambda each: -each[0]) if enough else parts[0])
            nodes += self._down(room, part[1], min(left, -part[0]))
        return nodes


class Run(NamedTuple):
    """`in_one_rack` and `used` are percentages, and `crossings` is for each gang."""

    in_one_rack: float
    crossings: float
    used: float


def workload(gpus: int, seed: int) -> list[Job]:
    """Poisson arrivals that ask for 90% of the GPUs. Jobs last two hours on average."""
    rng, sizes, weights = random.Random(seed), list(_MIX), list(_MIX.values())
    usual = sum(each * pods * weight for (each, pods), weight in _MIX.items()) / sum(weights)
    demands = {each: demand_for(each) for each, _ in sizes}
    jobs, now = [], 0.0
    while (now := now + rng.expovariate(0.9 * gpus / (usual * 7200))) < _END:
        [(each, pods)] = rng.choices(sizes, weights)
        jobs.append(Job(demands[each], rng.expovariate(1 / 7200), now, count=pods))
    return jobs


def simulate(fabric: Fabric, method: str, seed: int) -> list[Job]:
    """Without labels, the scheduler places as release 1 did."""
    rules = SchedulerConfig(lambda _: OwnerQuota(), Scheduling().reserve_after)
    capacity = KueuesMethod(fabric) if method == "Kueue's method" else Capacity()
    context = Context(nodes_of(fabric, labelled=method == "the broker"), rules, capacity)
    Simulation(context).run(jobs := workload(8 * len(fabric), seed), until=_END)
    return jobs


def _nodes(job: Job) -> list[str]:
    return [slot.node for slot in job.plan.slots] if job.plan else []


def _summary(fabric: Fabric, jobs: Sequence[Job]) -> Run:
    gangs = [_nodes(job) for job in jobs if job.count > 1 and (job.started or 0) > _WARM_UP]
    used = sum(job.gpu_seconds(_WARM_UP, _END) for job in jobs)
    return Run(
        100 * mean(shared_levels(fabric, each) == len(_LABELS) for each in gangs),
        mean(crossings(fabric, each) for each in gangs),
        100 * used / (8 * len(fabric) * (_END - _WARM_UP)),
    )


def compare(seeds: Sequence[int]) -> Iterator[Figure]:
    fabrics = {seed: fabric_of([2, 4, 4, 16], random.Random(seed)) for seed in seeds}
    found = {}
    for method in ("release 1", "Kueue's method", "the broker"):
        runs = [_summary(each, simulate(each, method, seed)) for seed, each in fabrics.items()]
        run = found[method] = Run(*map(mean, zip(*runs, strict=True)))
        print(
            f"{method}: {run.in_one_rack:.1f}% of gangs in one rack, {run.crossings:.1f} switches "
            f"in a ring, {run.used:.1f}% of GPUs used"
        )
    old, kueue, ours = found.values()
    yield Figure(
        "crossings, against release 1", ours.crossings / old.crossings, "", ("at most", 0.5)
    )
    yield Figure(
        "crossings, against Kueue's method", ours.crossings / kueue.crossings, "", ("at most", 1)
    )
    yield Figure(
        "in one rack, against Kueue's", ours.in_one_rack / kueue.in_one_rack, "", ("at least", 1)
    )
    yield Figure("points of utilisation lost", old.used - ours.used, "", ("at most", 1))


def milliseconds_to_choose() -> float:
    """The median of 20 gangs, each placed beside the earlier ones."""
    capacity, demand, times = Capacity(), demand_for(8), []
    for node in nodes_of(fabric_of([5, 5, 10, 20], random.Random(0))):
        capacity.put_node(node)
    for _ in range(20):
        began = time.perf_counter()
        slots = capacity.place(demand, 64) or ()
        times.append(1000 * (time.perf_counter() - began))
        for slot in slots:
            capacity.hold(slot.node, slot, demand)
    return median(times)


def misplaced_on_a_real_cluster(seed: int) -> int:
    """Of a run's first jobs, up to 90% of the GPUs, how many are bound in other racks."""
    fabric = fabric_of([2, 4, 4, 16], random.Random(seed))
    jobs, room = [], 0.9 * 8 * len(fabric)
    for job in workload(8 * len(fabric), seed):
        if (room := room - job.gpus) < 0:
            break
        jobs.append(Job(job.demand, float("inf"), job.arrives, count=job.count))
    rules = SchedulerConfig(lambda _: OwnerQuota(), None)
    Simulation(Context(nodes_of(fabric), rules)).run(jobs, until=_END)
    with rig() as servers:
        servers.create_all("Node", nodes_of(fabric))
        servers.start_worker()
        sent = servers.client().submit_many(map(_spec_of, jobs))

        def bound() -> dict[tuple[str, int], str]:
            return {
                (labels["broker/job"], int(labels["broker/rank"])): pod["spec"]["nodeName"]
                for pod in servers.planes["east"].rest.get("/api/v1/pods")["items"]
                if (labels := pod["metadata"]["labels"]) and "nodeName" in pod["spec"]
            }

        wait_for(lambda: len(bound()) == sum(job.count for job in jobs), 300, step=1)
        real = bound()
    print(f"kube-scheduler has bound {len(real)} pods of {len(jobs)} jobs")
    return sum(
        [fabric[real[each.id, rank]] for rank in range(job.count)]
        != [fabric[n] for n in _nodes(job)]
        for job, each in zip(jobs, sent, strict=True)
    )


def _spec_of(job: Job) -> Json:
    resources = {"accelerators": f"GPU:{job.demand.units}", "cpus": 1, "memory": "1Gi"}
    return {"resources": resources, "num_nodes": job.count, "run": "true"}


def _figures() -> Iterator[Figure]:
    wider = sum(not is_as_narrow_as_brute_force(seed) for seed in range(2000))
    yield Figure("of 2,000 small clusters, wider than brute force", wider, "", ("at most", 0))
    yield from compare([1, 2, 3])
    yield Figure(
        "milliseconds to choose 64 of 5,000 nodes", milliseconds_to_choose(), "", ("at most", 50)
    )
    yield Figure(
        "jobs in other racks than simulated", misplaced_on_a_real_cluster(1), "", ("at most", 0)
    )


def main() -> int:
    met = True
    for figure in _figures():
        print(figure, flush=True)
        met &= figure.met
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
