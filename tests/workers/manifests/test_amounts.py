"""The settings that change a pod's requests and limits, and which quotas count a pod."""

from dataclasses import replace

import pytest

from broker.errors import InvalidInput
from tests.support.checkout import blocks
from workers.manifests.base_pod import main_container
from workers.manifests.pod import unplaced_pod
from workers.manifests.rules.facts import ClusterFacts, rules_of_quotas, rules_of_ranges
from workers.manifests.rules.violations import violation_of

JOB = "resources: {cpus: 2, memory: 4, disk_size: 10}\n"
GB = 10**9


def limits(cpu, memory, disk):
    return {"cpu": cpu, "memory": str(memory * GB), "ephemeral-storage": str(disk * GB)}


def resources(inputs):
    return main_container(unplaced_pod(inputs))["resources"]


def ruled(inputs, *limit_items, **quota):
    named = {"metadata": {"name": "rule"}}
    ranges = rules_of_ranges([named | {"spec": {"limits": limit_items}}])
    facts = ClusterFacts(ranges=ranges, quotas=rules_of_quotas([named | {"spec": quota}]))
    return replace(inputs, facts=facts)


def violation(inputs):
    return violation_of(unplaced_pod(inputs), inputs)


@pytest.mark.parametrize(
    ("workers", "own", "expected"),
    [
        ("null", "null", {"memory": str(4 * GB)}),
        ("true", "null", limits("2000m", 4, 10)),
        ("1.5", "null", limits("3000m", 6, 15)),
        ("1.5", "2", limits("4000m", 8, 20)),
        ("true", "False", {"memory": str(4 * GB)}),
    ],
)
def test_set_pod_resource_limits(inputs, workers, own, expected):
    job = f"{JOB}config: {{kubernetes: {{set_pod_resource_limits: {own}}}}}"
    made = inputs(job, f"kubernetes: {{set_pod_resource_limits: {workers}}}")
    assert resources(made) == {"requests": limits("2000m", 4, 10), "limits": expected}


@pytest.mark.parametrize("value", ["0.5", "0", "nan", "1e9", "often", "[2]"])
def test_a_factor_that_makes_no_sense_is_refused(inputs, value):
    with pytest.raises(InvalidInput, match="set_pod_resource_limits: must be true, false or"):
        inputs(f"config: {{kubernetes: {{set_pod_resource_limits: {value}}}}}")


def test_a_factor_gives_way_to_a_limit_range(inputs):
    rule = {"type": "Container", "max": {"cpu": "3"}, "maxLimitRequestRatio": {"memory": "2"}}
    made = ruled(inputs(JOB, "kubernetes: {set_pod_resource_limits: 4}"), rule)
    assert resources(made) == {"requests": limits("2000m", 4, 10), "limits": limits("3000m", 8, 40)}


def test_disk_size_can_be_ignored(inputs):
    made = inputs(JOB, blocks("docs/operate/namespace-rules.md", "yaml")[1])
    assert resources(made) == {
        "requests": {"cpu": "2000m", "memory": str(4 * GB)},
        "limits": {"cpu": "3000m", "memory": str(6 * GB)},
    }


def test_scratch_space_keeps_to_the_rules_for_claims(inputs):
    rule = {"type": "PersistentVolumeClaim", "min": {"storage": "2Gi"}, "max": {"storage": "9Gi"}}
    small = ruled(inputs("volumes: {/s: {size: 1Gi}}"), rule)
    [volume] = unplaced_pod(small)["spec"]["volumes"]
    claim = volume["ephemeral"]["volumeClaimTemplate"]["spec"]
    assert (claim["resources"]["requests"], violation(small)) == ({"storage": "2Gi"}, None)
    large = inputs("num_nodes: 2\nvolumes: {/s: {size: 10G}}")
    assert "max of 9Gi storage per PersistentVolumeClaim" in violation(ruled(large, rule))
    assert "2 pods need 20 GB" in violation(ruled(large, hard={"requests.storage": "15G"}))


def test_a_gang_may_take_a_whole_quota(inputs):
    hard = {"limits.cpu": "4", "limits.memory": "8G"}
    gang = ruled(inputs("num_nodes: 2\nresources: {cpus: 2, memory: 4}"), hard=hard)
    assert (violation(gang), resources(gang)["limits"]["cpu"]) == (None, "1900m")
    larger = ruled(inputs("num_nodes: 2\nresources: {cpus: 2.05, memory: 4}"), hard=hard)
    assert "allows 4 limits.cpu" in violation(larger)


def test_only_a_quota_that_surely_counts_a_job_refuses_it(inputs):
    def of_class(name):
        rule = {"scopeName": "PriorityClass", "operator": "In", "values": [name]}
        return {"scopeSelector": {"matchExpressions": [rule]}}

    job = inputs(JOB, "kubernetes: {pod_config: {spec: {priorityClassName: low}}}")
    for scope, limited, refused in [
        ({}, True, True),
        (of_class("low"), True, True),
        (of_class("high"), False, False),
        ({"scopes": ["Terminating"]}, True, False),
    ]:
        made = ruled(job, hard={"limits.cpu": "1"}, **scope)
        assert ("cpu" in resources(made)["limits"], bool(violation(made))) == (limited, refused)


@pytest.mark.parametrize(
    ("limit", "hidden"),
    [("nvidia.com/gpu: 1", False), ("nvidia.com/gpu: 0", True), ("amd.com/gpu: 1", True)],
)
def test_a_gpu_from_pod_config_is_visible(inputs, limit, hidden):
    pod_config = f"{{spec: {{containers: [{{resources: {{limits: {{{limit}}}}}}}]}}}}"
    job = f"config: {{kubernetes: {{pod_config: {pod_config}}}}}"
    main = main_container(unplaced_pod(inputs(job, "policy: {raw_accelerators: true}")))
    assert ({"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"} in main["env"]) == hidden
