"""Nodes that leave, fall silent or go bad."""

import json

from tests.support.checks import QUICK, Probe, events_of, succeeds
from tests.support.clusters import NODES
from tests.support.jobs import job, no_pod_is_left, path_of, pod_of, pods_of
from tests.support.waiting import eventually


def report(cluster, node, **conditions):
    listed = [{"type": kind, "status": s} for kind, s in ({"Ready": "True"} | conditions).items()]
    cluster.patch(f"{NODES}/{node}/status", {"status": {"conditions": listed}})


def running_on(installation, cluster, node):
    """A new node with no agent, so that nothing ever confirms that its pod has stopped."""
    cluster.add_node(node, gpus=1, agent=False)
    eventually(lambda: node in [each.node for each in installation.client.nodes()])
    sent = installation.client.submit(job("true", "L4:1"))
    pod = pod_of(cluster, sent)
    assert pod["spec"]["nodeName"] == node
    cluster.patch(f"{path_of(pod)}/status", {"status": {"phase": "Running"}})
    installation.until(sent, state="running")
    return sent


def test_nodes_leave_or_fall_silent_with_and_without_a_worker(installation, cluster):
    settings = QUICK | {"kubernetes": {"node_timeout": 2}}
    worker = installation.start_worker(cluster, settings=settings)
    client = installation.client
    names = ("blinks", "left", "silent", "cancelled", "left-unseen", "silent-unseen")
    jobs = {name: running_on(installation, cluster, name) for name in names}
    blinks, cancelled = jobs.pop("blinks"), jobs.pop("cancelled")

    report(cluster, "blinks", Ready="Unknown")
    eventually(lambda: "NodeNotReady" in [each.reason for each in client.events(job=blinks.id)])
    report(cluster, "blinks")
    installation.until(blinks, state="running", reason=None)
    cluster.delete(f"{NODES}/left")
    report(cluster, "silent", Ready="Unknown")
    report(cluster, "cancelled", Ready="False")
    client.cancel(cancelled.id)
    installation.until(cancelled, state="cancelled")
    for each in (jobs["left"], jobs["silent"], cancelled):
        eventually(lambda each=each: not pods_of(cluster, each))

    worker.kill()
    cluster.delete(f"{NODES}/left-unseen")
    report(cluster, "silent-unseen", Ready="Unknown")
    cluster.add_node("good")
    installation.start_worker(cluster, settings=settings)

    for each in jobs.values():
        lost, second = installation.until(each, state="succeeded").attempts
        assert (lost.reason, second.nodes) == ("NodeLost", ["good"])
    cluster.patch(f"{path_of(pod_of(cluster, blinks))}/status", {"status": {"phase": "Succeeded"}})
    assert installation.until(blinks, state="succeeded").attempt == 1
    no_pod_is_left(cluster)


def test_bad_nodes_are_avoided_across_a_restart(installation, cluster):
    cluster.add_node("flaky", agent=False)
    settings = QUICK | {"kubernetes": {"bad_nodes": {"failures": 2}}}
    worker = installation.start_worker(cluster, settings=settings)
    client = installation.client

    def told(kind):
        return [event.node for event in events_of(installation, f"context.node_{kind}")]

    def avoided():
        return {each.node for each in client.nodes() if "avoided" in each.state}

    def evict(sent, attempt):
        evicted = {"status": {"phase": "Failed", "reason": "Evicted"}}
        cluster.patch(f"{path_of(pod_of(cluster, sent, attempt))}/status", evicted)

    unlucky = client.submit(job("true", "L4:1"))
    evict(unlucky, 1)
    evict(unlucky, 2)
    pod_of(cluster, unlucky, 3)
    assert not told("avoided")
    other = client.submit(job("true", "L4:1"))
    evict(other, 1)
    eventually(lambda: told("avoided") == ["flaky"] and avoided() == {"flaky"})
    evict(unlucky, 3)
    installation.until(unlucky, state="queued")

    cluster.add_node("mended", gpu="Tesla-T4")
    report(cluster, "mended", GpuXidError="True")
    eventually(lambda: told("avoided") == ["flaky", "mended"])
    worker.stop()
    report(cluster, "mended", GpuXidError="False")
    cluster.add_node("faulty")
    report(cluster, "faulty", AcceleratedHardwareReady="False")
    installation.start_worker(cluster, settings=settings)

    eventually(lambda: told("allowed") == ["mended"] and avoided() == {"flaky", "faulty"})
    assert told("avoided") == ["flaky", "mended", "faulty"]
    rows = map(
        json.loads, succeeds(installation.run("gpus", "--nodes", "--json")).stdout.splitlines()
    )
    assert {row["node"] for row in rows if "avoided" in row["state"]} == {"flaky", "faulty"}
    Probe(installation, "probe", gpus="T4:1").succeeds_once()
    assert [client.status(each.id).state for each in (unlucky, other)] == ["queued", "queued"]

    report(cluster, "faulty", AcceleratedHardwareReady="True")
    for each in (unlucky, other):
        assert installation.until(each, state="succeeded").attempts[-1].nodes == ["faulty"]
    no_pod_is_left(cluster)


def test_a_bad_node_is_tried_again_in_time(installation, cluster):
    cluster.add_node("flaky", agent=False)
    bad_nodes = {"failures": 1, "avoid_for": 1}
    installation.start_worker(cluster, settings=QUICK | {"kubernetes": {"bad_nodes": bad_nodes}})
    sent = installation.client.submit(job())
    evicted = {"status": {"phase": "Failed", "reason": "Evicted"}}
    cluster.patch(f"{path_of(pod_of(cluster, sent))}/status", evicted)

    first, second = installation.until(sent, attempt=2).attempts
    assert second.placed_at - first.ended_at > 0.9
    eventually(lambda: events_of(installation, "context.node_allowed"))
