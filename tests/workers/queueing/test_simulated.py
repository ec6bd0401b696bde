"""The scheduler's promises, in simulated time."""

import random
from collections import Counter

import pytest

from benchmarks.simulator import Context, Job, OwnerQuota, Simulation, demand_for
from tests.support.placement import ask, node
from workers.queueing.cycle import SchedulerConfig

pytestmark = pytest.mark.heavy

ONE, FOUR, EIGHT, PLAIN = (demand_for(gpus) for gpus in (1, 4, 8, 0))


def context(*sizes, name="n", reserve_after=60, cpus=64, **terms):
    nodes = [node(f"{name}{n}", "L4", gpus, cpus=cpus) for n, gpus in enumerate(sizes)]
    return Context(
        nodes, SchedulerConfig(lambda owner: terms.get(owner, OwnerQuota()), reserve_after)
    )


def stream(demand=ONE, every=10, seconds=70, until=3000, **fields):
    return [Job(demand, seconds, at, **fields) for at in range(0, until, every)]


def gpu_time(jobs, owner, since, until):
    return sum(job.gpu_seconds(since, until) for job in jobs if job.owner == owner)


@pytest.mark.parametrize("lag", [False, True])
@pytest.mark.parametrize("scale", [1, 3600])
@pytest.mark.parametrize("clusters", [[[1]], [[2]], [[4]], [[4], [2, 1]]])
def test_gpu_time_follows_weight_where_counts_cannot(clusters, scale, lag):
    rng, gpus = random.Random(0), sum(map(sum, clusters))
    jobs = [
        Job(ONE, scale * length * rng.uniform(0.5, 1.5), owner=owner)
        for owner, length in (("bob", 3), ("ada", 1))
        for _ in range(200 * gpus)
    ]
    contexts = [
        context(*sizes, name=f"c{n}", ada=OwnerQuota(2)) for n, sizes in enumerate(clusters)
    ]
    Simulation(*contexts, lag=lag).run(jobs, until=(end := 200 * scale))
    ada, bob = (gpu_time(jobs, owner, 0, end) for owner in ("ada", "bob"))
    assert ada / bob == pytest.approx(2, rel=0.05)
    assert ada + bob == pytest.approx(gpus * end)


@pytest.mark.parametrize("sizes", [(ONE, EIGHT), (EIGHT, ONE), (EIGHT, EIGHT)])
def test_reservations_do_not_upset_the_shares(sizes):
    rng = random.Random(0)
    jobs = [
        Job(demand, rng.uniform(50, 150), owner=owner)
        for owner, demand in zip(("ada", "bob"), sizes, strict=True)
        for _ in range(2400 // demand.units)
    ]
    Simulation(context(8, 8, ada=OwnerQuota(2))).run(jobs, until=15_000)
    ada, bob = (gpu_time(jobs, owner, 0, 15_000) for owner in ("ada", "bob"))
    assert ada / bob == pytest.approx(2, rel=0.05)


def test_a_reservation_of_one_model_leaves_another_free_to_be_reserved():
    east = Context(
        [node("a", "L4", 4), node("b", "A100", 4)], SchedulerConfig(lambda _: OwnerQuota(), 60)
    )
    jobs = [Job(ask(f"{model}:{gpus}"), 500) for gpus in (1, 4) for model in ("L4", "A100")]
    Simulation(east).run(jobs, until=100)
    assert [each.nodes for each in east.scheduler.reservations.values()] == [["a"], ["b"]]


def test_an_owner_who_was_away_cannot_shut_out_the_others_for_long():
    jobs = [Job(ONE, 10, owner="ada") for _ in range(600)]
    jobs += [Job(ONE, 10, arrives=1000, owner="bob") for _ in range(200)]
    Simulation(context(4)).run(jobs, until=1300)
    assert gpu_time(jobs, "ada", 1050, 1250) == pytest.approx(400, rel=0.1)


def test_jobs_without_gpus_get_their_turn_whatever_gpus_their_owner_holds():
    jobs = [Job(FOUR, 10_000, owner="ada")]
    jobs += [Job(PLAIN, 10, 1, owner) for owner in ("bob", "ada") for _ in range(100)]
    Simulation(context(4, cpus=3, reserve_after=None)).run(jobs, until=500)
    started = Counter(job.owner for job in jobs[1:] if job.started is not None)
    assert started["ada"] == pytest.approx(50, abs=2) == started["bob"]


def test_an_owners_order_holds_across_shapes_with_and_without_gpus():
    jobs = [Job(ONE, 10), Job(PLAIN, 10), Job(FOUR, 10), Job(PLAIN, 10, priority=1)]
    Simulation(context(4, cpus=1)).run(jobs)
    assert [job.started for job in jobs] == [10, 20, 30, 0]


@pytest.mark.parametrize("owner", ["ada", "bob"])
@pytest.mark.parametrize("count", [1, 2])
def test_small_jobs_pass_a_large_one_but_not_for_ever(owner, count):
    def wait(reserve_after):
        large = Job(EIGHT, 10, 100, owner, count)
        small = stream(every=5, seconds=70)
        Simulation(context(8, 8, reserve_after=reserve_after)).run([large, *small])
        assert all(job.started == job.arrives for job in small if job.arrives < 160)
        return large.started - large.arrives

    assert wait(None) > 2900
    assert wait(60) <= 60 + 70


def test_a_reservation_yields_to_its_owners_higher_priority_alone():
    large = Job(EIGHT, 10, 1)
    urgent, foreign = Job(ONE, 5, 100, priority=1), Job(ONE, 5, 100, "bob", priority=9)
    Simulation(context(8)).run([Job(ONE, 500), large, urgent, foreign])
    assert (urgent.started, large.started, foreign.started) == (100, 500, 510)


def test_a_reservation_widens_if_its_node_never_comes_free():
    large = Job(EIGHT, 10, 200)
    stuck = [Job(ONE, 100_000), Job(demand_for(7), 290)]
    Simulation(context(8, 8)).run([*stuck, large, *stream(every=10, seconds=65, until=9000)])
    assert large.started < 3000


def test_one_context_reserves_and_only_what_the_job_needs():
    east, west = context(8, name="east"), context(8, name="west")
    small, plain = Job(ONE, 500, 100), Job(PLAIN, 5, 100)
    jobs = [Job(demand_for(7), 500), Job(demand_for(7), 500), Job(EIGHT, 10, 1), small, plain]
    Simulation(east, west).run(jobs, until=200)
    assert [len(each.scheduler.reservations) for each in (east, west)] == [1, 0]
    assert [job.plan.slots[0].node for job in (small, plain)] == ["west0", "east0"]


def test_a_job_at_its_limit_reserves_no_nodes_but_is_not_passed_for_ever():
    large, others = Job(FOUR, 10, 100), Job(EIGHT, 10, 200, "bob")
    east = context(8, 8, ada=OwnerQuota(max_gpus=4))

    def check():
        assert not any(each.requirements == FOUR for each in east.scheduler.reservations.values())

    Simulation(east).run([large, others, *stream(every=20, seconds=50)], check=check)
    assert others.started == 200
    assert large.started <= 100 + 60 + 50


@pytest.mark.parametrize("seed", range(20))
def test_nothing_is_overbooked_no_limit_is_passed_and_every_job_starts_whole(seed):
    rng = random.Random(seed)
    terms = {"ada": OwnerQuota(2, 8), "bob": OwnerQuota(1, 12), "eve": OwnerQuota()}
    rules = SchedulerConfig(terms.get, rng.choice([5, 50]))
    sizes = {"a": ("L4", 4), "b": ("L4", 4), "c": ("A100", 8), "d": ("A100", 4), "e": ("T4", 2)}
    nodes = [node(name, *size, cpus=16) for name, size in sizes.items()]
    shapes = [(None, 1), (None, 3), ("GPU:1", 1), ("GPU:2", 3), ("L4:4", 2), ("A100:8", 1)]
    jobs, cpus = [], {}
    for _ in range(120):
        (gpus, count), cores = rng.choice(shapes), rng.choice([1, 6])
        when = rng.uniform(1, 40), rng.uniform(0, 400)
        jobs.append(
            Job(ask(gpus, cpus=cores), *when, rng.choice([*terms]), count, rng.randrange(2))
        )
        cpus[jobs[-1]] = cores
    contexts = Context(nodes[:2] + nodes[4:], rules), Context(nodes[2:4], rules)

    def check():
        first, second = (each.scheduler.reservations.keys() for each in contexts)
        assert not first & second

    Simulation(*contexts, lag=seed % 2).run(jobs, check=check)
    for job in jobs:
        assert len(job.plan.slots) == job.count
        assert len({device and device.model for device in job.plan.devices}) == 1
        running = [
            each for each in jobs if each.started <= job.started < each.started + each.seconds
        ]
        limit = terms[job.owner].max_gpus or 99
        assert sum(each.gpus for each in running if each.owner == job.owner) <= limit
        for name, (_, installed) in sizes.items():
            pods = [each for each in running for slot in each.plan.slots if slot.node == name]
            assert sum(each.demand.units for each in pods) <= installed
            assert sum(cpus[each] for each in pods) <= 16
