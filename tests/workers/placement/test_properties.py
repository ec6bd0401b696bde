"""Seeded random histories, checked against plain counting and against a fresh Capacity."""

import random

import pytest

from tests.support.placement import GPU, ask, capacity_of, node, pod, taint
from workers.placement.fit import check_fit

pytestmark = pytest.mark.heavy

NAMES = [f"n{index}" for index in range(12)]


def random_node(rng, name):
    return node(
        name,
        rng.choice([None, "L4", "L4", "A100", "A100-80GB"]),
        rng.choice([1, 2, 4, 8]),
        cpus=rng.choice([4, 16, 64]),
        memory=rng.choice(["16G", "128G"]),
        labels={"zone": rng.choice("ab")},
        has={"pods": rng.choice(["3", "110"])},
        taints=rng.choice([[], [], [taint(GPU)], [taint("x", effect="PreferNoSchedule")]]),
        unschedulable=rng.random() < 0.1,
    )


def random_job(rng):
    model = rng.choice([None, "L4", "A100", "24GB+"])
    gpus = rng.choice([1, 2, 4, 8]) if model else 0
    size = {"cpus": rng.choice([1, 4, 12]), "memory": rng.choice(["1G", "15G"])}
    selector = rng.choice([{}, {"zone": "a"}])
    demand = ask(model and f"{model}:{gpus}", nodeSelector=selector, **size)
    return demand, rng.choice([1, 1, 3]), {"gpus": gpus, **size}


def overbooked(manifest, sizes):
    room = manifest["status"]["allocatable"]
    return (
        len(sizes) > int(room["pods"])
        or sum(size["gpus"] for size in sizes) > int(room.get(GPU, 0))
        or sum(size["cpus"] for size in sizes) > int(room["cpu"])
        or sum(int(size["memory"][:-1]) for size in sizes) > int(room["memory"][:-1])
    )


@pytest.mark.parametrize("seed", range(12))
def test_history_and_order_change_no_answer_and_no_node_is_overbooked(seed):
    rng = random.Random(seed)
    jobs = [random_job(rng) for _ in range(8)]
    nodes = {name: random_node(rng, name) for name in NAMES}
    capacity, running, avoided, placed = capacity_of(*nodes.values()), {}, set(), 0

    for step in range(120):
        name = rng.choice(NAMES)
        match rng.choice(["end"] * 6 + ["change", "change", "remove", "avoid", "allow", "allow"]):
            case "end" if running:
                key = rng.choice(list(running))
                del running[key]
                assert capacity.release(f"default/{key}") or capacity.remove_pod(f"default/{key}")
            case "change":
                nodes[name] = random_node(rng, name)
                capacity.put_node(nodes[name])
            case "remove":
                nodes.pop(name, None)
                capacity.remove_node(name)
            case "avoid":
                avoided.add(name)
                capacity.avoid(name)
            case "allow":
                avoided.discard(name)
                capacity.allow(name)

        manifests = [*nodes.values(), *(pod(key, on, **s) for key, (on, s) in running.items())]
        fresh = capacity_of(*rng.sample(manifests, len(manifests)))
        for name in avoided:
            fresh.avoid(name)
        for demand, count, _ in rng.sample(jobs, 4):
            assert capacity.place(demand, count) == fresh.place(demand, count)
            assert check_fit(capacity, demand, count) == check_fit(fresh, demand, count)

        demand, count, size = rng.choice(jobs)
        for rank, slot in enumerate(capacity.place(demand, count) or ()):
            key = f"p{step}-{rank}"
            running[key] = (slot.node, size)
            capacity.hold(f"default/{key}", slot, demand)
            if rng.random() < 0.5:
                capacity.put_pod(pod(key, slot.node, **size))
            assert slot.node not in avoided
            there = [size for on, size in running.values() if on == slot.node]
            # A node may have lost GPUs that are in use, which is nothing to a pod that wants none.
            there = there if size["gpus"] else [each | {"gpus": 0} for each in there]
            assert not overbooked(nodes[slot.node], there)
            placed += 1
    assert placed > 10


@pytest.mark.parametrize("seed", range(30))
def test_on_empty_healthy_nodes_nothing_is_later(seed):
    rng = random.Random(seed)
    nodes = [random_node(rng, name) for name in NAMES[:4]]
    for manifest in nodes:
        manifest["spec"]["unschedulable"] = False
    capacity = capacity_of(*nodes)
    for demand, count, _ in (random_job(rng) for _ in range(20)):
        assert check_fit(capacity, demand, count).fit in ("now", "never")
