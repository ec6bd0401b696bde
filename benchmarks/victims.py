"""python -m benchmarks.victims: the GPUs that a preemption stops, on small seeded clusters.

It compares the broker's choice with the brute-force minimum, and with kube-scheduler's own.
"""

import random
import sys
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from benchmarks.rig import Rig, rig
from benchmarks.simulator import demand_for
from benchmarks.speed.figures import Figure, wait_for
from broker.types import Json
from workers.placement.capacity import Capacity
from workers.placement.victims import Victim, choose_victims
from workers.sandbox.nodes import node_manifest

_GPUS = 8
_CASES = 300
_REAL_CASES = 40
_PODS = "/api/v1/namespaces/default/pods"


class Running(NamedTuple):
    """A job with one pod of `gpus` on each of `nodes`."""

    gpus: int
    nodes: tuple[str, ...]
    age: float
    borrows: bool

    @property
    def total(self) -> int:
        return self.gpus * len(self.nodes)


class Case(NamedTuple):
    """A cluster with no room for `count` pods of `gpus`, until some borrowers stop."""

    nodes: list[str]
    running: list[Running]
    gpus: int
    count: int

    def fits_without(self, stopped: Sequence[Running]) -> bool:
        used = Counter[str]()
        for job in self.running:
            used.update(dict.fromkeys(job.nodes, 0 if job in stopped else job.gpus))
        return sum((_GPUS - used[node]) // self.gpus for node in self.nodes) >= self.count


class _Anyone:
    def take(self, victim: Victim[Running]) -> bool:
        return True

    def give_back(self, victim: Victim[Running]) -> None:
        pass


def case_of(seed: int) -> Case:
    dice = random.Random(seed)
    while True:
        free, running = {f"case-{seed}-{n}": _GPUS for n in range(dice.randint(3, 5))}, []
        for _ in range(13):
            gpus, ranks = dice.choice([1, 1, 2, 2, 3, 4, 4, 8]), dice.choice([1, 1, 1, 2, 3])
            if len(roomy := [node for node, left in free.items() if left >= gpus]) >= ranks:
                nodes = tuple(dice.sample(roomy, ranks))
                free |= {node: free[node] - gpus for node in nodes}
                running.append(Running(gpus, nodes, dice.uniform(600, 9000), dice.random() < 0.85))
        case = Case(list(free), running, dice.choice([2, 4, 4, 8]), dice.choice([1, 1, 2, 3]))
        if not case.fits_without(()) and case.fits_without([j for j in running if j.borrows]):
            return case


def fewest_gpus(case: Case) -> int:
    borrowers = [job for job in case.running if job.borrows]
    sets = (each for n in range(len(borrowers)) for each in combinations(borrowers, n + 1))
    by_cost = sorted((sum(job.total for job in each), each) for each in sets)
    return next(cost for cost, each in by_cost if case.fits_without(each))


def our_victims(case: Case) -> list[Running]:
    capacity, victims = Capacity(), []
    for name in case.nodes:
        capacity.put_node(node_manifest(name, "NVIDIA-L4", _GPUS, 64, "512Gi"))
    for number, job in enumerate(case.running):
        room = dict.fromkeys(job.nodes, (("nvidia.com/gpu", job.gpus),))
        for node, requests in room.items():
            capacity.hold_requests(f"{number}/{node}", node, requests)
        victims += [Victim(job, job.total, job.total * job.age, room)] if job.borrows else []
    found = choose_victims(capacity, demand_for(case.gpus), case.count, victims, _Anyone())
    return [each.job for each in found.victims] if found else []


def _pod(name: str, gpus: int, *, high: bool, **spec: object) -> Json:
    main = {"name": "main", "image": "x", "resources": {"limits": {"nvidia.com/gpu": str(gpus)}}}
    priority = {"priorityClassName": "high"} if high else {}
    return {"metadata": {"name": name}, "spec": {"containers": [main], **priority, **spec}}


def _stopped_by_kube_scheduler(servers: Rig, seed: int, case: Case) -> int:
    """A gang is lost with any of its pods. Nothing here ends a pod, so this removes the victims."""
    rest, label = servers.planes["east"].rest, {"case": str(seed)}
    for name in case.nodes:
        node = node_manifest(name, "NVIDIA-L4", _GPUS, agent=False)
        node["metadata"]["labels"] |= label
        rest.create("/api/v1/nodes", node)
    jobs = {f"{node}-{n}": (job, node) for n, job in enumerate(case.running) for node in job.nodes}
    for name, (job, node) in jobs.items():
        rest.create(_PODS, _pod(name, job.gpus, high=not job.borrows, nodeName=node))
    for rank in range(case.count):
        rest.create(_PODS, _pod(f"new-{seed}-{rank}", case.gpus, high=True, nodeSelector=label))
    stopped: set[Running] = set()

    def all_bound() -> bool:
        pods = rest.get(_PODS)["items"]
        for metadata in (p["metadata"] for p in pods if "deletionTimestamp" in p["metadata"]):
            stopped.add(jobs[metadata["name"]][0])
            rest.delete(f"{_PODS}/{metadata['name']}", gracePeriodSeconds=0)
        return all("nodeName" in pod["spec"] for pod in pods)

    wait_for(all_bound, 120, step=0.1)
    for pod in rest.get(_PODS)["items"]:
        rest.delete(f"{_PODS}/{pod['metadata']['name']}", gracePeriodSeconds=0)
    return sum(job.total for job in stopped)


def main() -> int:
    cases = [case_of(seed) for seed in range(_CASES)]
    least, chosen = list(map(fewest_gpus, cases)), list(map(our_victims, cases))
    if not all(map(Case.fits_without, cases, chosen)):
        sys.exit("The broker's victims did not make room.")
    ours = [sum(job.total for job in each) for each in chosen]
    worst = max(own / best for own, best in zip(ours, least, strict=True))
    figure = Figure("victims' GPUs against the minimum, at worst", worst, "x", ("at most", 1.1))
    print(figure)
    with rig() as servers:
        high = {"metadata": {"name": "high"}, "value": 1000}
        servers.planes["east"].rest.create("/apis/scheduling.k8s.io/v1/priorityclasses", high)
        theirs = [_stopped_by_kube_scheduler(servers, n, cases[n]) for n in range(_REAL_CASES)]
    for who, gpus in (("the broker", ours[:_REAL_CASES]), ("kube-scheduler", theirs)):
        ratio = sum(gpus) / sum(least[:_REAL_CASES])
        print(Figure(f"{who}, over {_REAL_CASES} cases", ratio, "x", detail=f"{sum(gpus)} GPUs"))
    return 0 if figure.met else 1


if __name__ == "__main__":
    sys.exit(main())
