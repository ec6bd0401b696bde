"""An owner with very many lines gets the same starts, for far less work."""

import random
from itertools import count

import pytest

from benchmarks.simulator import Context, Job, Line, OwnerQuota, Simulation, demand_for
from tests.support.placement import ask, node
from workers.placement.placing import Candidate
from workers.queueing import owner_queue
from workers.queueing.cycle import CycleInput, LinePermissions, SchedulerConfig
from workers.queueing.owner_queue import LineHead, SortKey


def context(*nodes, reserve_after=None, max_gpus=None):
    return Context(nodes, SchedulerConfig(lambda _: OwnerQuota(1, max_gpus), reserve_after))


def add_lines(east, owner, demands):
    for order, demand in enumerate(demands):
        head = LineHead([SortKey(0, order)])
        east.scheduler.backlog.put(Line(f"{owner}{order}", owner, [Candidate(0, demand)], 1, head))


def cycle(east, **more):
    """The lines that it starts, and those that it tries."""
    tried = []

    def permissions(line):
        tried.append(line)
        return LinePermissions()

    given = CycleInput(0, east.cluster, 32, permissions=permissions, **more)
    return [start.line.id for start in east.scheduler.decide(given)], tried


@pytest.mark.parametrize("seed", range(6))
def test_passing_over_blocks_changes_no_start(seed, monkeypatch):
    def starts(block):
        monkeypatch.setattr(owner_queue, "_MAX_BLOCK", block)
        rng = random.Random(seed)
        jobs = [
            Job(
                demand_for(rng.choice([0, 1, 1, 4]), 1000, rng.randrange(1000, 40_000)),
                rng.uniform(5, 50),
                rng.uniform(0, 60),
                "ada",
                rng.choice([1, 1, 2]),
                rng.randrange(2),
            )
            for _ in range(150)
        ]
        nodes = [node(name, "L4", 4) for name in "abc"]
        Simulation(context(*nodes, max_gpus=rng.choice([None, 9]))).run(jobs)
        return [job.started for job in jobs]

    assert starts(4) == starts(10**6)


def test_a_large_job_far_down_the_queue_still_gets_a_reservation():
    jobs = [Job(demand_for(8, 1000, 10**6 + n), 10) for n in range(200)]  # These never fit.
    large = Job(demand_for(4), 10, 1)
    small = [Job(demand_for(1), 70, at, "bob") for at in range(0, 3000, 10)]
    Simulation(context(node("a", "L4", 4), reserve_after=60)).run([*jobs, large, *small], 400)
    assert large.started < 140


@pytest.mark.parametrize("lacks", ["gpus", "memory"])
def test_a_cycle_tries_few_lines_and_then_only_what_changes(lacks):
    east = context(node("a", "L4", 4))
    gpus, least = (8, 1000) if lacks == "gpus" else (1, 10**5)
    add_lines(east, "ada", [*(demand_for(gpus, 1000, least + n) for n in range(3000)), ask("L4")])
    started, tried = cycle(east)
    assert started == ["ada3000"]
    assert len(tried) < 130
    east.scheduler.backlog.remove("ada3000")
    add_lines(east, "bob", [demand_for(8)])
    assert cycle(east) == ([], ["bob0"])


def test_an_owner_whose_lines_are_slow_to_try_delays_nobody_and_is_still_served():
    east = context(node("a", "L4", 4))
    elsewhere = [ask("L4", nodeSelector={"rack": str(n)}) for n in range(300)]
    add_lines(east, "ada", [*elsewhere, ask("L4")])
    add_lines(east, "bob", [ask("L4")])
    timer = (step / 1000 for step in count(1)).__next__
    started, tried = cycle(east, timer=timer)
    assert started == ["bob0"]
    assert len(tried) < 20
    east.scheduler.backlog.remove("bob0")
    for _ in range(300):
        east.scheduler.backlog.rescan()
        if started := cycle(east, timer=timer)[0]:
            break
    assert started == ["ada300"]
