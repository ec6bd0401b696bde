"""When a node counts as bad, and when its pods count as lost."""

import math
from types import SimpleNamespace

import pytest

from workers.config.context import BadNodes, ContextSettings
from workers.outcomes.timeouts import PodTimeouts
from workers.placement.node_health import Strikes, gpu_fault


@pytest.mark.parametrize(
    ("kind", "bad_when"),
    [
        ("GpuXidError", "True"),
        ("GPUUnhealthy", "True"),
        ("GpuNotReady", "True"),
        ("NVLinkFault", "True"),
        ("AcceleratedHardwareReady", "False"),
        ("GpuHealthy", "False"),
        ("GpuDriverInstalled", None),
        ("KernelProblem", None),
    ],
)
def test_conditions_that_report_a_gpu_fault(kind, bad_when):
    for status in ("True", "False", "Unknown"):
        fault = gpu_fault({"status": {"conditions": [{"type": kind, "status": status}]}})
        assert bool(fault) == (status == bad_when)


def test_only_recent_interruptions_that_may_be_the_nodes_fault_count():
    strikes = Strikes(BadNodes(failures=2, within=10, avoid_for=60))
    assert not strikes.add("node", "a", "Evicted", 0)
    assert not strikes.add("node", "b", "Preempted", 1)
    assert not strikes.add("other", "c", "Evicted", 2)
    assert not strikes.add("node", "d", "Evicted", 11)
    assert strikes.add("node", "e", "Evicted", 12).until == 72


@pytest.mark.parametrize(
    ("timeout", "deleting", "lost_at"), [(600, False, 600), (600, True, 30), (-1, True, math.inf)]
)
def test_how_long_a_silent_node_keeps_its_pod(timeout, deleting, lost_at):
    patience = PodTimeouts(ContextSettings(node_timeout=timeout), pinned=True)
    pod = SimpleNamespace(
        name="pod", node="a", forced=False, stopped=False, deleting=deleting, grace=30
    )
    assert [patience.lost_at(pod, "not ready", now) for now in (0, 5)] == [lost_at, lost_at]
    assert patience.lost_at(pod, "gone", 6) <= 6
