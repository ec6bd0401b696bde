"""Domains: how they are read from labels, and how gangs and small jobs are placed in them."""

import random
from dataclasses import replace

import pytest

from benchmarks.simulator import Context, Job, OwnerQuota, Simulation, demand_for
from benchmarks.topology import is_as_narrow_as_brute_force
from broker import JobSpec
from tests.support.dra import device, resource_slice
from tests.support.placement import GPU, ask, capacity_of, chosen, node, pod, taint
from workers.placement.capacity import Capacity
from workers.placement.fit import check_fit, could_ever_fit
from workers.placement.inventory import node_summaries
from workers.placement.placing import Candidate, ClusterState, fit_of, place_job
from workers.placement.topology import Topology
from workers.placement.victims import Victim, choose_victims
from workers.queueing.cycle import SchedulerConfig

BLOCK, RACK = "cloud.google.com/gce-topology-block", "cloud.google.com/gce-topology-subblock"
WHOLE = ask("H100:8")


def racks(**sizes):
    """`a1=2` is two nodes, a1-0 and a1-1, in the rack 1 of the block a."""
    return [
        node(f"{name}-{n}", "H100", 8, labels={BLOCK: name[0], RACK: name[1:]})
        for name, size in sizes.items()
        for n in range(size)
    ]


def within(level, demand=WHOLE):
    return replace(demand, within=level)


def racks_of(nodes):
    return [name.partition("-")[0] for name in nodes]


@pytest.mark.parametrize(
    ("prefix", "block", "rack"),
    [
        ("cloud.google.com/gce-topology-", "block", "subblock"),
        ("topology.k8s.aws/network-node-", "layer-2", "layer-3"),
        ("backend.coreweave.cloud/", "superpod", "leafgroup"),
        ("ib.coreweave.cloud/", "superpod", "leafgroup"),
        ("topology.nebius.com/", "tier-2", "tier-1"),
        ("oci.oraclecloud.com/rdma.", "network_block_id", "local_block_id"),
        ("network.topology.nvidia.com/", "spine", "leaf"),
        ("fabric.topograph.run/", "tier-1", "tier-0"),
    ],
)
def test_each_providers_levels_need_no_settings(prefix, block, rack):
    labels = {prefix + block: "b", prefix + rack: "r", "topology.kubernetes.io/zone": "z"}
    labels |= {"nvidia.com/gpu.clique": "c.1", "backend.coreweave.cloud/fabric": ""}
    [row] = node_summaries(capacity_of(node("n", "H100", labels=labels)))
    assert list(row.domains.items()) == [
        ("zone", "z"),
        ("block", "b"),
        ("rack", "r"),
        ("nvlink", "c.1"),
    ]


@pytest.mark.parametrize(
    ("declared", "names"),
    [
        (["x/hall", "x/row", "x/tor", "kubernetes.io/hostname"], ["x/hall", "block", "rack"]),
        (["x/zone", "x/rack-id", "x/chassis"], ["zone", "rack", "x/chassis"]),
    ],
)
def test_declared_levels_replace_the_providers(declared, names):
    labels = dict.fromkeys([*declared, BLOCK], "1")
    assert list(Topology(declared).narrowest(labels).names) == names


def test_the_domain_is_as_narrow_as_brute_force_finds():
    assert [seed for seed in range(150) if not is_as_narrow_as_brute_force(seed)] == []


@pytest.mark.parametrize(
    ("count", "expected"),
    [
        (2, "a2 a2"),
        (3, "b1 b1 b1"),
        (4, "a1 a1 a1 a1"),
        (5, "a1 a1 a1 a1 a2"),
        (7, "b1 b1 b1 b2 b2 b2 b3"),
        (9, "b1 b1 b1 b2 b2 b2 b3 a2 a2"),
    ],
)
def test_a_gang_takes_the_tightest_narrow_domain_with_neighbours_in_order(count, expected):
    nodes = racks(a1=4, a2=2, b1=3, b2=3, b3=1)
    random.Random(count).shuffle(nodes)
    assert racks_of(chosen(capacity_of(*nodes), WHOLE, count)) == expected.split()


def test_closeness_never_costs_a_gang_a_worse_node_or_a_wait():
    unwelcome = racks(a1=2)
    for each in unwelcome:
        each["spec"]["taints"] = [taint("old", effect="PreferNoSchedule")]
    capacity = capacity_of(*unwelcome, *racks(b1=1), node("bare", "H100", 8))
    assert sorted(chosen(capacity, WHOLE, 2)) == ["b1-0", "bare"]
    assert len(chosen(capacity, WHOLE, 4)) == 4


def test_small_jobs_fill_broken_domains_first():
    capacity = capacity_of(*racks(a1=2, b1=4, b2=3), pod("p", "b1-0", 8), pod("q", "b2-0", 8))
    for number in range(7):
        [name] = chosen(capacity, ask("H100:4") if number < 2 else WHOLE)
        capacity.put_pod(pod(f"{number}", name, 4 if number < 2 else 8))
        assert name[:2] == ["b2", "b2", "b2", "b1", "b1", "b1", "a1"][number]


def test_a_required_level_waits_and_says_what_the_largest_domain_has():
    # Both blocks have a rack called 1.
    capacity = capacity_of(*racks(a1=3, b1=2), pod("p", "a1-0", 8), pod("q", "a1-1", 8))
    assert racks_of(chosen(capacity, within("rack"), 2)) == ["b1", "b1"]
    assert check_fit(capacity, within(RACK), 3) == (
        "later",
        "DomainsBusy",
        f"needs 3 pods in one {RACK} domain, and the one with most room, rack 1 of block b, has "
        "room for 2 now",
    )
    assert check_fit(capacity, within("rack"), 4) == (
        "never",
        "NeverFits",
        "needs 4 pods in one rack, and the largest, rack 1 of block a, could hold 3 "
        "even when empty",
    )
    assert "kubernetes.topology" in check_fit(capacity, within("nvlink"), 2).message
    capacity.put_pod(pod("r", "b1-0", 8))
    assert check_fit(capacity, within("rack"), 3).reason == "GpusBusy"
    for name in "pq":
        capacity.remove_pod(f"default/{name}")
    assert racks_of(chosen(capacity, within("rack"), 3)) == ["a1"] * 3


def test_could_ever_fit_agrees_with_the_whole_check():
    rng, seen = random.Random(1), set()
    for _ in range(400):
        nodes = racks(a1=rng.randint(0, 3), a2=rng.randint(0, 2), b1=rng.randint(0, 2))
        split = rng.randint(0, len(nodes))
        present, absent = nodes[:split], nodes[split:]
        busy = [pod(f"p{n}", each["metadata"]["name"], 4) for n, each in enumerate(present[::2])]
        demand = ask(rng.choice(["H100:4", "H100:8", "L4:1"]))
        asked = within(rng.choice([None, "rack", "block"]), demand), rng.randint(1, 5)
        capacity = capacity_of(*present, *busy)
        result = check_fit(capacity, *asked, also=absent)
        assert could_ever_fit(capacity, *asked, also=absent) == (result.fit != "never")
        seen.add(result.reason)
    assert {"Fits", "GpusBusy", "NodesAbsent", "NoNodes", "NeverFits"} <= seen


def test_a_label_that_is_missing_for_a_while_rejects_no_job():
    first, second = racks(a1=2)
    capacity = capacity_of(first, node("a1-1", "H100", 8))
    assert check_fit(capacity, within("rack"), 2).fit == "never"
    assert check_fit(capacity, within("rack"), 2, also=[second]).reason == "NodesUnavailable"


@pytest.mark.parametrize("level", ["nvlink", "example.com/pool"])
def test_an_nvlink_domain_or_any_label_may_span_racks(level):
    nodes = racks(a1=2, a2=1)
    for each, value in zip(nodes, "xyy", strict=True):
        each["metadata"]["labels"] |= {"nvidia.com/gpu.clique": value, "example.com/pool": value}
    assert chosen(capacity_of(*nodes), within(level), 2) == ["a1-1", "a2-0"]


def test_gpus_from_resource_slices_count():
    capacity = Capacity()
    for name in ("a1-0", "a2-0", "a2-1"):
        capacity.put_node(node(name, labels={BLOCK: "a", RACK: name[1]}))
        capacity.put_slice(name, resource_slice(name, [device("gpu-0")]))
    assert chosen(capacity, within("rack", ask("H100:1")), 2) == ["a2-0", "a2-1"]


def test_a_reservation_keeps_one_rack_until_the_gang_has_it():
    rules = SchedulerConfig(lambda _: OwnerQuota(), 60)
    rng = random.Random(1)
    small = [Job(demand_for(8), rng.uniform(500, 900), n * 20, owner="bob") for n in range(500)]
    gang = Job(within("rack", demand_for(8)), 100, 500, count=4)
    Simulation(Context(racks(a1=4, a2=4, b1=3), rules)).run([*small, gang])
    assert gang.started < 500 + 60 + 900
    assert len(set(racks_of(slot.node for slot in gang.plan.slots))) == 1


class Anyone:
    def take(self, victim):
        return True

    def give_back(self, victim):
        pass


def test_victims_are_in_one_rack_that_can_be_cleared():
    sizes = {f"a{n}": 2 for n in range(12)}
    capacity, victims = capacity_of(*racks(**sizes, b1=2, b2=2)), []
    # Each rack of the block a has a free node, but its other job may not be stopped.
    held = {f"{name}-0": 8 for name in sizes} | {"b1-0": 8, "b1-1": 8, "b2-0": 8, "b2-1": 2}
    for name, gpus in held.items():
        capacity.hold_requests(name, name, requests := ((GPU, gpus),))
        victims += [Victim(name, gpus, 1, {name: requests})] if name[0] == "b" else []
    found = choose_victims(capacity, within("rack"), 2, victims, Anyone())
    assert sorted(each.job for each in found.victims) == ["b2-0", "b2-1"]
    assert [slot.node for slot in found.slots] == ["b2-0", "b2-1"]
    assert choose_victims(capacity, within("rack"), 2, victims[::2], Anyone()) is None


def test_unpinned_pods_are_never_started_without_their_level():
    blind, wanted = ClusterState(Capacity(), "nothing"), [Candidate(0, within("rack"))]
    assert place_job(blind, wanted, 2) is None
    assert fit_of(blind, wanted, 2).fit == "never"
    assert place_job(ClusterState(Capacity(), autoscaler=True), wanted, 2) is None
    told = ClusterState(Capacity(Topology([BLOCK, RACK])), "nothing")
    assert place_job(told, wanted, 2).affinity.required == (BLOCK, RACK)


@pytest.mark.parametrize(
    ("name", "hosts"), [("tpu-v6e-8", 1), ("tpu-v6e-16", 4), ("TPU-v5p-16", 2), ("tpu-v4-8", 1)]
)
def test_a_tpu_type_says_how_many_nodes_a_job_has(name, hosts):
    assert JobSpec(resources={"accelerators": name}).num_nodes == hosts
