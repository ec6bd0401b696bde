import pytest

from tests.support.placement import affinity, ask, capacity_of, chosen, container, node, taint
from workers.placement.requests import requests_of

SIDECAR = {"restartPolicy": "Always"}


@pytest.mark.parametrize(
    ("spec", "millicpus"),
    [
        ({"containers": [container("250m"), container(1.5)]}, 1750),
        ({"containers": [container("0.0001")]}, 1),
        ({"containers": [{"resources": {"limits": {"cpu": 2}}}]}, 2000),
        ({"initContainers": [container(3), container(2)]}, 3000),
        ({"initContainers": [container(3, **SIDECAR)]}, 4000),
        ({"initContainers": [container(3, **SIDECAR), container(2)]}, 5000),
        ({"initContainers": [container(2), container(3, **SIDECAR)]}, 4000),
        ({"resources": {"requests": {"cpu": 7}}, "overhead": {"cpu": "100m"}}, 7100),
        ({"resources": {"limits": {"cpu": 7}}}, 1000),
        ({"resources": {"limits": {"cpu": 7}}, "containers": [{}]}, 7000),
    ],
)
def test_effective_requests(spec, millicpus):
    assert dict(requests_of({"containers": [container(1)], **spec}))["cpu"] == millicpus


def test_fractions_of_a_byte_are_added_before_rounding():
    spec = {"containers": [container(memory="1500m"), container(memory="1500m")]}
    assert dict(requests_of(spec))["memory"] == 3


def test_a_shrinking_container_counts_at_its_old_size():
    assert ("cpu", 4000) in requests_of(
        {"containers": [container(1)]}, {"containerStatuses": [container(4)]}
    )


@pytest.mark.parametrize(
    ("operator", "values", "matching"),
    [
        ("In", ["3", "4"], {"three"}),
        ("NotIn", ["3"], {"word", "bare"}),
        ("Exists", [], {"three", "word"}),
        ("DoesNotExist", [], {"bare"}),
        ("Gt", ["2"], {"three"}),
        ("Lt", ["3"], set()),
    ],
)
def test_node_affinity(operator, values, matching):
    term = {"matchExpressions": [{"key": "k", "operator": operator, "values": values}]}
    demand = ask(affinity=affinity({}, term))
    nodes = [node("three", labels={"k": "3"}), node("word", labels={"k": "x"}), node("bare")]
    assert {name for each in nodes for name in chosen(capacity_of(each), demand)} == matching


@pytest.mark.parametrize(
    ("toleration", "fits"),
    [
        ({"operator": "Exists"}, True),
        ({"key": "team", "value": "red"}, True),
        ({"key": "team", "value": "blue"}, False),
        ({"key": "team", "operator": "Exists", "effect": "NoSchedule"}, False),
    ],
)
def test_tolerations(toleration, fits):
    capacity = capacity_of(node("n", taints=[taint("team", "red", "NoExecute")]))
    assert bool(capacity.place(ask(tolerations=[toleration]))) == fits


@pytest.mark.parametrize(
    ("spec", "predictable"),
    [
        ({"volumes": [{"emptyDir": {}}], "affinity": affinity()}, True),
        ({"topologySpreadConstraints": [{"whenUnsatisfiable": "ScheduleAnyway"}]}, True),
        ({"containers": [container(ports=[{"containerPort": 80}])]}, True),
        ({"containers": [container(ports=[{"containerPort": 80}])], "hostNetwork": True}, False),
        ({"containers": [container(ports=[{"hostPort": 80}])]}, False),
        ({"topologySpreadConstraints": [{"whenUnsatisfiable": "DoNotSchedule"}]}, False),
        ({"affinity": {"podAntiAffinity": {"required": [{}]}}}, False),
        ({"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}, False),
        ({"resourceClaims": [{"name": "gpu"}]}, False),
    ],
)
def test_predictable(spec, predictable):
    assert ask(**spec).predictable is predictable


def test_spellings_of_one_demand_are_equal():
    assert len({ask("a100-40gb:2", cpus="1000m"), ask("A100:2", memory="1e9")}) == 1
