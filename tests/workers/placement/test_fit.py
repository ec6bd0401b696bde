import json

import pytest

from tests.support.placement import GPU, ask, capacity_of, node, pod, taint
from workers.placement.fit import FitResult, check_fit


def allocating(manifest, **amounts):
    manifest["status"]["allocatable"] |= amounts
    return manifest


def test_one_pod_cannot_span_nodes():
    capacity = capacity_of(node("a", "L4"), node("b", "L4"))
    assert check_fit(capacity, ask("L4:8")) == FitResult(
        "never", "NeverFits", "needs 8 L4 in one pod, and the nearest node with L4 has 4, 4 short"
    )
    assert check_fit(capacity, ask("L4:1")).fit == "now"
    assert check_fit(capacity, ask("L4:4"), 2).fit == "now"
    assert check_fit(capacity, ask("L4:4"), 3).fit == "never"


def test_allocatable_decides_not_capacity():
    verdict = check_fit(capacity_of(allocating(node("n", cpus=4), cpu="3800m")), ask(cpus=4))
    assert verdict.fit == "never"
    assert "has 3.8, 0.2 short" in verdict.message


def test_withdrawn_gpus_are_waited_for():
    verdict = check_fit(capacity_of(allocating(node("n", "L4", 8), **{GPU: "6"})), ask("L4:8"))
    assert (verdict.fit, verdict.reason) == ("later", "GpusWithdrawn")
    assert "2 of the node's 8 are withdrawn" in verdict.message


@pytest.mark.parametrize(
    ("running", "reason", "words"),
    [
        (pod("p", "n", 3), "GpusBusy", "needs 2 L4 and has 1 free, 1 short"),
        (pod("p", "n", cpus=13.5), "CpusBusy", "needs 4 CPUs and has 2.5 free, 1.5 short"),
        (pod("p", "n", memory="60G"), "MemoryBusy", "needs 8 GB of memory and has 4 GB free"),
    ],
)
def test_what_is_short_and_by_how_much(running, reason, words):
    capacity = capacity_of(node("n", "L4"), running, node("full", "L4"), pod("q", "full", 4))
    verdict = check_fit(capacity, ask("L4:2", cpus=4, memory="8G"))
    assert (verdict.fit, verdict.reason) == ("later", reason)
    assert words in verdict.message


def test_the_pod_limit():
    capacity = capacity_of(node("n", has={"pods": "1"}), pod("p", "n"))
    assert check_fit(capacity, ask()).reason == "PodLimitReached"


def test_ephemeral_storage():
    capacity = capacity_of(node("n", has={"ephemeral-storage": "10G"}))
    demand = ask(containers=[{"resources": {"requests": {"ephemeral-storage": "11G"}}}])
    assert "11 GB of ephemeral storage" in check_fit(capacity, demand).message


def test_a_gang_says_how_much_of_it_fits():
    capacity = capacity_of(node("a", "L4"), node("b", "L4"), pod("p", "b", 1))
    verdict = check_fit(capacity, ask("L4:4"), 2)
    assert verdict.reason == "GpusBusy"
    assert verdict.message.startswith("1 of 2 pods fit now; for the next, on the nearest node, b,")


def test_nodes_out_of_service_are_waited_for():
    dead = node("dead", "L4")
    dead["status"]["conditions"][0]["status"] = "Unknown"
    capacity = capacity_of(
        dead,
        node("cordoned", "L4", unschedulable=True),
        node("pressed", "L4", taints=[taint("node.kubernetes.io/disk-pressure")]),
        node("shunned", "L4"),
    )
    capacity.avoid("shunned")
    assert check_fit(capacity, ask("L4")) == FitResult(
        "later",
        "NodesUnavailable",
        "nodes that it needs are out of service: cordoned is cordoned, dead is not ready, "
        "pressed is unavailable, shunned is avoided",
    )
    assert check_fit(capacity, ask("L4:5")).fit == "never"
    assert [capacity.node_ready(name) for name in ("dead", "cordoned", "x")] == [False, True, False]


def test_never_names_the_setting():
    capacity = capacity_of(node("n", "L4", labels={"zone": "a"}, taints=[taint("team", "red")]))
    elsewhere = check_fit(capacity, ask("L4", nodeSelector={"zone": "b"}))
    assert elsewhere.message == "no node with L4 matches zone=b; there is zone=a"
    assert check_fit(capacity, ask("L4")).message.endswith("tolerate: team=red:NoSchedule")


def test_a_cluster_without_nodes_is_later():
    assert check_fit(capacity_of(), ask("L4")).fit == "later"


def test_hardware_seen_lately_counts_once():
    capacity = capacity_of(node("cpu"), node("gpu", "L4", unschedulable=True))
    seen = json.loads(json.dumps([each.info.manifest() for each in capacity.nodes()]))
    assert check_fit(capacity, ask("L4:4"), 2, also=seen).fit == "never"
    capacity.remove_node("gpu")
    assert check_fit(capacity, ask("L4:4")).fit == "never"
    assert check_fit(capacity, ask("L4:4"), also=seen).reason == "NodesAbsent"
    assert check_fit(capacity, ask("T4"), also=seen).message.endswith("the cluster has L4")


def test_a_nameless_shape_supplies_any_number_of_nodes():
    assert (
        check_fit(capacity_of(node("cpu")), ask("L4:4"), 50, also=[node("", "L4")]).fit == "later"
    )
