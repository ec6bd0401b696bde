"""What a pod gets for `network_tier: best`, and what keeps unpinned ranks together."""

import asyncio
import json
from dataclasses import replace

import pytest

from broker import InvalidInput
from tests.support.placement import capacity_of, node, pod
from workers.manifests.pod import final_pod
from workers.manifests.rules.facts import PLAIN
from workers.placement.placing import ClusterState, fit_of, place_job
from workers.scheduler.lines import shape_of

EFA, ZONE = "vpc.amazonaws.com/efa", "topology.kubernetes.io/zone"
BLOCK, RACK = "topology.nebius.com/tier-2", "topology.nebius.com/tier-1"
OCI = {"oci.oraclecloud.com/rdma.hpc_island_id": "i"}
ULTRA = {"node.kubernetes.io/instance-type": "a3-ultragpu-8g"}
HOST = (
    "policy: {privileged: true, host_namespaces: [hostNetwork], host_paths: ['/dev/inf*', /home/*]}"
)


def best(gpus=8, more=""):
    return f"resources: {{accelerators: 'H100:{gpus}', network_tier: Best}}\n{more}"


def h100(name="n", labels=None, has=None):
    return node(name, "H100", 8, labels=labels, has=has)


def shaped(inputs, *manifests, **state):
    cluster = ClusterState(capacity_of(*manifests), **state)
    shape = shape_of(inputs.config, "ada", inputs.spec, (), inputs.facts, cluster)
    return cluster, asyncio.run(shape).candidates, inputs.spec.num_nodes


def placed(inputs, *manifests, **state):
    """The network, and the pod of rank 0."""
    where = place_job(*shaped(inputs, *manifests, **state))
    inputs = replace(inputs, network=where.candidate.network, affinity=where.affinity)
    on = where.slots[0].node if where.pinned else None
    return inputs.network, final_pod(inputs, where.devices[0], on)


def envs_of(made):
    return {each["name"]: each.get("value") for each in made["spec"]["containers"][0]["env"]}


@pytest.mark.parametrize(
    ("labels", "has", "gpus", "preset", "cards", "variable"),
    [
        ({}, {EFA: "32"}, 2, "eks", {EFA: "8"}, "FI_PROVIDER"),
        ({}, {EFA: "1"}, 2, "eks", {EFA: "1"}, "FI_PROVIDER"),
        (
            {"ib.coreweave.cloud/speed": "1"},
            {"rdma/ib": "64"},
            8,
            "coreweave",
            {"rdma/ib": "1"},
            "UCX_TLS",
        ),
        (
            {},
            {"nvidia.com/rdma_ib": "8"},
            4,
            "together",
            {"nvidia.com/rdma_ib": "4"},
            "NCCL_IB_HCA",
        ),
        ({"nebius.com/gpu-name": "H100"}, {}, 8, "nebius", {}, "UCX_NET_DEVICES"),
        (OCI, {}, 8, "oci", {}, "NCCL_IB_GID_INDEX"),
        (ULTRA, {}, 8, "gke-a3-ultra", {}, "NCCL_NET"),
        ({"node.kubernetes.io/instance-type": "a4-highgpu-8g"}, {}, 8, "gke-a4", {}, "NCCL_NET"),
        ({}, {"rdma/shared_ib": "63"}, 4, "rdma-shared", {"rdma/shared_ib": "1"}, "RANK"),
        ({}, {"rdma/ib": "8"}, 4, "rdma", {"rdma/ib": "4"}, "RANK"),
    ],
)
def test_each_preset(inputs, labels, has, gpus, preset, cards, variable):
    nodes = [h100("slow"), h100("fast", labels, has)]
    network, made = placed(inputs(best(gpus), HOST), *nodes)
    main = made["spec"]["containers"][0]
    assert network.preset == preset and "fast" in str(made["spec"]["affinity"])
    for amounts in main["resources"].values():
        assert {name: amounts[name] for name in has} == cards
    assert main["securityContext"]["capabilities"] == {"add": ["IPC_LOCK"]}
    assert variable in envs_of(made)


def test_gke_gets_its_interfaces_and_helpers_get_nothing(inputs):
    _, made = placed(inputs(best(8, "num_nodes: 2"), HOST), h100("a", ULTRA), h100("b", ULTRA))
    interfaces = json.loads(made["metadata"]["annotations"]["networking.gke.io/interfaces"])
    assert interfaces[-1] == {"interfaceName": "eth9", "network": "rdma-7"}
    assert "IPC_LOCK" not in str(made["spec"]["initContainers"] + made["spec"]["containers"][1:])


@pytest.mark.parametrize(
    ("job", "workers", "level", "nodes", "cause"),
    [
        (best(), "", "privileged", [h100()], "no node that could run it has a fast network"),
        (
            best(),
            "",
            "privileged",
            [h100(labels=OCI)],
            "policy.host_namespaces does not allow hostNetwork",
        ),
        (best(4), HOST, "privileged", [h100(labels=OCI)], "all of a node's GPUs"),
        (best(), "", "baseline", [h100(has={EFA: "4"})], "forbids the capability IPC_LOCK"),
        (best(8, "num_nodes: 2"), "", "privileged", [h100(has={EFA: "4"}), h100("m")], "too few"),
        (
            best(),
            "kubernetes: {network_presets: {eks: {enabled: false}}}",
            "privileged",
            [h100(has={EFA: "4"})],
            "no node",
        ),
    ],
)
def test_a_job_without_a_fast_network_runs_and_is_told_why(
    inputs, job, workers, level, nodes, cause
):
    given = replace(inputs(job, workers), facts=replace(PLAIN, security_level=level))
    network, made = placed(given, *nodes)
    assert cause in network.problem and cause in fit_of(*shaped(given, *nodes)).message
    assert not any(word in str(made) for word in ("IPC_LOCK", "hostNetwork", "NCCL_", EFA))


def test_a_job_waits_for_the_cards_and_for_one_zone(inputs):
    taken = pod("p", "fast")
    taken["spec"]["containers"][0]["resources"]["limits"] = {EFA: "3"}
    result = fit_of(*shaped(inputs(best(4)), h100("slow"), h100("fast", has={EFA: "4"}), taken))
    assert result.reason == "ResourcesBusy" and f"needs 2 {EFA}" in result.message

    nodes = [h100(name, {ZONE: name[0]}, {EFA: "4"}) for name in ("a1", "a2", "b1")]
    result = fit_of(*shaped(inputs(best(8, "num_nodes: 2")), *nodes, pod("p", "a1", 8)))
    assert result.reason == "DomainsBusy" and "in one zone" in result.message


def test_an_administrator_changes_and_adds_presets_and_a_jobs_variables_win(inputs):
    workers = """
kubernetes:
  network_presets:
    eks: {amount: 2, envs: {FI_LOG_LEVEL: warn}}
    lab: {labels: [example.com/fabric=roce*], resource: example.com/vf, envs: {A: 1, B: 2}}
"""
    _, made = placed(inputs(best(), workers), h100(has={EFA: "32"}))
    assert made["spec"]["containers"][0]["resources"]["limits"][EFA] == "2"
    assert {"FI_PROVIDER", "FI_LOG_LEVEL"} <= envs_of(made).keys()
    lab = h100(labels={"example.com/fabric": "roce2"}, has={"example.com/vf": "8", EFA: "1"})
    network, made = placed(inputs(best(8, "envs: {B: own}"), workers), lab, visibility="nodes")
    assert (network.preset, envs_of(made)["A"], envs_of(made)["B"]) == ("lab", "1", "own")
    assert made["spec"]["nodeSelector"]["example.com/fabric"] == "roce2"
    with pytest.raises(InvalidInput, match="ekss needs labels or a resource"):
        inputs("", "kubernetes: {network_presets: {ekss: {amount: 2}}}")


def test_a_node_shape_tells_of_the_network_of_nodes_to_come(inputs):
    shapes = f"kubernetes: {{node_shapes: [{{accelerators: 'H100:8', devices: {{{EFA}: 32}}}}]}}"
    given = inputs(best(), shapes)
    [shape] = given.config.settings.node_shapes
    _, made = placed(given, autoscaler=True, node_shapes=shape.manifests())
    assert made["spec"]["containers"][0]["resources"]["limits"][EFA] == "32"


RACKED = [h100(name, {BLOCK: "b", RACK: name[0]}) for name in ("x1", "y1", "y2")]
GANG = "resources: {accelerators: 'H100:8'}\nnum_nodes: 2\n"


@pytest.mark.parametrize(
    ("level", "required", "preferred"),
    [("", [], [BLOCK, RACK]), ("block", [BLOCK], [RACK]), ("Rack", [BLOCK, RACK], [])],
)
def test_unpinned_ranks_stay_together_by_affinity(inputs, level, required, preferred):
    _, made = placed(inputs(f"{GANG}topology: {level}"), *RACKED, visibility="nodes")
    terms = made["spec"]["affinity"]["podAffinity"]
    must = terms.get("requiredDuringSchedulingIgnoredDuringExecution", ())
    should = terms.get("preferredDuringSchedulingIgnoredDuringExecution", ())
    assert [each["topologyKey"] for each in must] == required
    assert [each["podAffinityTerm"]["topologyKey"] for each in should] == preferred
    assert "'values': ['y']" in str(made["spec"]["affinity"]["nodeAffinity"])


@pytest.mark.parametrize(
    ("level", "declared", "annotations"),
    [
        ("block", [], {"required": BLOCK}),
        ("", [BLOCK, RACK], {"preferred": RACK}),
        ("", [], {}),
    ],
)
def test_kueue_is_asked_by_its_annotations(inputs, level, declared, annotations):
    workers = f"kubernetes: {{kueue: {{local_queue_name: q}}, topology: {declared}}}"
    _, made = placed(inputs(f"{GANG}topology: {level}", workers), *RACKED)
    assert {k: v for k, v in made["metadata"]["annotations"].items() if "topology" in k} == {
        f"kueue.x-k8s.io/podset-{kind}-topology": key for kind, key in annotations.items()
    }
    assert "podAffinity" not in str(made)


@pytest.mark.parametrize(("name", "shape"), [("tpu-v6e-32", "4x8"), ("tpu-v5p-32", "2x2x4")])
def test_an_autoscaler_is_asked_for_a_whole_tpu_slice(inputs, name, shape):
    given = inputs(f"resources: {{accelerators: {name}}}", "kubernetes: {autoscaler: gke}")
    _, made = placed(given, autoscaler=True)
    selector = made["spec"]["nodeSelector"]
    assert selector["cloud.google.com/gke-tpu-topology"] == shape
    assert "multihost" not in selector["cloud.google.com/gke-tpu-accelerator"]
    assert "cloud.google.com/gke-nodepool" in str(made["spec"]["affinity"]["podAffinity"])
