"""Counting GPUs that exist only as ResourceSlices."""

import random

from tests.support.dra import (
    CLAIMS,
    H100,
    SLICES,
    add_claim,
    claim,
    device,
    device_classes,
    resource_slice,
)
from tests.support.placement import PRODUCT, ask, capacity_of, chosen, node
from tests.support.waiting import eventually
from workers.accelerators.dra import DeviceKind
from workers.placement.capacity import Capacity
from workers.placement.devices import CLAIMED_DEVICES
from workers.placement.fit import device_for
from workers.placement.inventory import inventory
from workers.placement.nodes import NodeInfo
from workers.placement.placing import Candidate, ClusterState, fit_of, place_job


def with_slices(*manifests):
    capacity = Capacity()
    for each in manifests:
        name, spec = each["metadata"]["name"], each["spec"]
        if "driver" in spec:
            capacity.put_slice(name, each)
        elif "devices" in spec:
            capacity.put_claim(f"default/{name}", each)
        else:
            (capacity.put_pod if "containers" in spec else capacity.put_node)(each)
    return capacity


def counts(capacity):
    return {each.model: (each.total, each.free) for each in inventory(capacity)}


def test_the_counts_are_the_same_in_whatever_order_things_arrive():
    broken = device("gpu-3", taints=[{"key": "xid", "effect": "NoSchedule"}])
    mig = device("mig-0", "NVIDIA A100-SXM4-40GB", "mig", "1g.5gb")
    manifests = [
        node("dra", labels={PRODUCT: "NVIDIA-H100-80GB-HBM3", "nvidia.com/gpu.count": "4"}),
        node("plugin", "NVIDIA-H100-80GB-HBM3", 2),
        resource_slice("plugin", 2),
        resource_slice("dra", 8, "stale", generation=1),
        resource_slice("dra", 3, "first", generation=2, of=2),
        resource_slice("dra", [broken, mig, device("vm", type="vfio")], "second", 2, of=2),
        claim("theirs", "dra", "gpu-0", "gpu-3"),
        claim("monitor", "dra", "gpu-1", adminAccess=True),
    ]
    for seed in range(30):
        random.Random(seed).shuffle(manifests)
        capacity = with_slices(*manifests)
        assert counts(capacity) == {"H100": (6, 4), "A100-MIG-1g.5gb": (1, 1)}
    assert sorted(chosen(capacity, ask("H100:2"), 2)) == ["dra", "plugin"]
    assert capacity.put_claim("default/theirs", None)
    assert chosen(capacity, ask("H100:3")) == ["dra"]
    assert NodeInfo.of(capacity.info("dra").manifest()).offers == capacity.info("dra").offers
    assert capacity.put_slice("second", None) == ["dra"]
    assert counts(capacity) == {"H100": (5, 2)}


def test_our_pod_counts_once_from_its_hold_to_the_release_of_its_claim():
    capacity, wanted = with_slices(node("a"), resource_slice("a", 4)), ask("H100:3")
    [slot] = capacity.place(wanted)
    metadata = {"name": "p", "annotations": {CLAIMED_DEVICES: f"3 {slot.device.resource}"}}
    pod = {"metadata": metadata, "spec": {"nodeName": "a", "containers": []}}
    for step in (
        lambda: capacity.hold("default/p", slot, wanted),
        lambda: capacity.put_pod(pod),
        lambda: capacity.put_claim("default/p", claim("p", "a", "gpu-0", "gpu-1", "gpu-2")),
        lambda: capacity.put_pod(pod | {"status": {"phase": "Succeeded"}}),
    ):
        step()
        assert counts(capacity) == {"H100": (4, 1)}
    assert capacity.put_claim("default/p", {"status": {}})
    assert counts(capacity) == {"H100": (4, 4)}


def test_devices_that_overlap_are_left_to_kube_scheduler():
    overlapping = device("gpu-0", consumesCounters=[{"counterSet": "card"}])
    cluster = ClusterState(with_slices(node("a"), resource_slice("a", [overlapping])))
    wanted = [Candidate(0, ask("H100:1"))]
    assert fit_of(cluster, wanted, 1).fit == "unknown"
    assert not place_job(cluster, wanted, 1).pinned
    assert place_job(cluster, wanted, 1, may_leave_unpinned=False) is None


def test_a_worker_that_may_not_list_slices_says_so():
    cluster = ClusterState(capacity_of(node("a")), slices_hidden=True)
    assert "may not list resourceslices" in fit_of(cluster, [Candidate(0, ask("H100"))], 1).message


def add_random_cluster(cluster, rng, case):
    for name in (f"{case}-{index}" for index in range(rng.randint(1, 3))):
        cluster.add_node_manifest(node(name, labels={"case": case}))
        products = [rng.choice([H100] * 4 + ["NVIDIA L4"]) for _ in range(rng.choice([2, 4, 6]))]
        devices = [device(f"gpu-{index}", product) for index, product in enumerate(products)]
        if rng.random() < 0.3:
            cluster.create(SLICES, resource_slice(name, 8, f"{name}-stale"))
        for part in range(2):
            cluster.create(SLICES, resource_slice(name, devices[part::2], f"{name}-{part}", 2, 2))
        if taken := rng.sample([each["name"] for each in devices], rng.randint(0, 2)):
            add_claim(cluster, claim(name, name, *taken))


def test_fit_agrees_with_the_live_scheduler(cluster):
    rng, cases = random.Random(15), [f"c{index}" for index in range(40)]
    with device_classes(cluster):
        for case in cases:
            add_random_cluster(cluster, rng, case)
        paths = ("/api/v1/nodes", SLICES, CLAIMS)
        capacity = with_slices(*(each for path in paths for each in cluster.get(path)["items"]))
        ours = {}
        for case in cases:
            wanted = ask(f"H100:{rng.randint(1, 4)}", nodeSelector={"case": case})
            ours[case] = capacity.place(wanted) is not None
            found = device_for(capacity, wanted)
            exactly = DeviceKind.of_resource(found.resource).request(found.count)
            request = {"devices": {"requests": [{"name": "gpus", "exactly": exactly}]}}
            cluster.create(CLAIMS, {"metadata": {"name": case}, "spec": request})
            spec = {
                "nodeSelector": {"case": case},
                "resourceClaims": [{"name": "gpus", "resourceClaimName": case}],
                "containers": [{"name": "main", "image": "busybox"}],
            }
            cluster.add_pod_manifest({"metadata": {"name": case}, "spec": spec})

        def answers():
            pods = cluster.pods()
            bound = {each["metadata"]["name"]: "nodeName" in each["spec"] for each in pods}
            # A pod is called unschedulable until the scheduler has seen its claim.
            decided = all(each["status"].get("conditions") for each in pods)
            return decided and all(bound[case] for case in cases if ours[case]) and bound

        assert eventually(answers) == ours
    assert 10 <= sum(ours.values()) <= 32
