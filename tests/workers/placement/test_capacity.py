from tests.support.placement import ask, capacity_of, chosen, node, pin, pod, taint
from workers.placement.inventory import ModelSummary, NodeSummary, inventory, node_summaries


def free(capacity):
    return sum(stock.free for stock in inventory(capacity))


def test_a_hold_counts_until_the_pod_replaces_it():
    capacity, demand = capacity_of(node("n", "L4")), ask("L4:3")
    (slot,) = capacity.place(demand)
    capacity.hold("default/p", slot, demand)
    capacity.remove_pod("default/p")
    assert free(capacity) == 1
    assert not capacity.put_pod(pod("p", None, 3, phase="Pending", affinity=pin("n")))
    assert not capacity.put_pod(pod("p", "n", 3))
    capacity.hold("default/p", slot, demand)
    assert not capacity.release("default/p")
    assert free(capacity) == 1
    assert capacity.put_pod(pod("p", "n", 3, phase="Succeeded"))
    assert not capacity.remove_pod("default/p")
    assert free(capacity) == 4


def test_a_terminating_pod_keeps_its_room_only_if_bound():
    pods = [pod("bound", "n", 1), pod("unbound", None, 2, affinity=pin("n"))]
    for each in pods:
        each["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    assert free(capacity_of(node("n", "L4"), *pods)) == 3


def test_pods_may_arrive_before_their_node_and_outlast_it():
    capacity = capacity_of(pod("p", "n", 3), node("n", "L4"))
    capacity.remove_node("n")
    assert not capacity.has_node("n")
    assert capacity.put_node(node("n", "L4"))
    assert free(capacity) == 1


def test_a_heartbeat_wakes_nobody():
    manifest = node("n", "L4")
    capacity = capacity_of(manifest)
    manifest["status"]["conditions"][0]["lastHeartbeatTime"] = "2026-01-01T00:00:00Z"
    assert not capacity.put_node(manifest)


def test_gpu_jobs_keep_whole_nodes_free():
    capacity = capacity_of(node("empty", "L4"), node("used", "L4"), pod("p", "used", 1))
    assert chosen(capacity, ask("L4:1"), 4) == ["used", "used", "used", "empty"]


def test_a_hungry_job_goes_where_it_strands_no_gpu():
    capacity = capacity_of(node("lean", "L4", 2, cpus=16), node("rich", "L4", 4, cpus=96))
    assert chosen(capacity, ask("L4:1", cpus=1)) == ["lean"]
    assert chosen(capacity, ask("L4:1", cpus=16)) == ["rich"]


def test_cpu_jobs_prefer_cpu_nodes_and_then_nodes_with_no_gpu_free():
    nodes = [node("a-idle", "L4"), node("b-busy", "L4"), node("cpu")]
    capacity = capacity_of(*nodes, pod("p", "b-busy", 4))
    assert chosen(capacity, ask(cpus=12), 3) == ["cpu", "b-busy", "a-idle"]


def test_prefer_no_schedule_is_a_last_resort():
    capacity = capacity_of(node("a", taints=[taint("x", effect="PreferNoSchedule")]), node("b"))
    assert chosen(capacity, ask(cpus=16), 2) == ["b", "a"]


def test_a_miss_is_found_again_after_many_gains():
    capacity = capacity_of(node("first", "L4"), pod("p", "first", 4))
    assert not capacity.place(ask("L4"))
    capacity.remove_pod("default/p")
    for index in range(100):
        capacity.put_node(node(f"cpu-{index}"))
    assert chosen(capacity, ask("L4")) == ["first"]


def test_inventory():
    nodes = [node("a", "L4"), node("b", "L4"), node("c", "L4", 8, unschedulable=True), node("d")]
    capacity = capacity_of(*nodes, pod("p", "a", 1, cpus=0.5), pod("q", "b", cpus=16))
    assert inventory(capacity) == [ModelSummary("L4", total=16, free=7, largest=3, nodes=3)]
    giga = 10**9
    assert node_summaries(capacity) == [
        NodeSummary("a", "L4", 4, 3, 16, 15.5, 64 * giga, 63 * giga, "", {}),
        NodeSummary("b", "L4", 4, 4, 16, 0, 64 * giga, 63 * giga, "", {}),
        NodeSummary("c", "L4", 8, 0, 16, 16, 64 * giga, 64 * giga, "cordoned", {}),
        NodeSummary("d", None, 0, 0, 16, 16, 64 * giga, 64 * giga, "", {}),
    ]
