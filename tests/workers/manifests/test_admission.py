"""Pods that are built to a namespace's rules, judged by the real API server's admission."""

import asyncio
import random
from collections import Counter

import pytest

from broker.model.job import to_spec
from broker.model.options import options_of
from tests.support.namespace_rules import add_limit_range, add_quota, dry_run, enforce
from tests.support.rbac import new_namespace
from workers.accelerators.offers import AcceleratorRequest
from workers.config.context import ContextConfig, ContextSettings
from workers.config.policy import Policy
from workers.manifests.inputs import PodInputs
from workers.manifests.pod import final_pod, unplaced_pod
from workers.manifests.rules.facts import ClusterFacts, rules_of_quotas, rules_of_ranges
from workers.manifests.rules.violations import violation_of
from workers.placement.requests import requests_of
from workers.sandbox.rest import RestError
from workers.scheduler.lines import shape_of

GIT = {"workdir": {"url": "https://example.com/a.git"}}
COPY = {"file_mounts": {"/data": {"source": "s3://data", "mode": "COPY"}}}
MOUNT = {"file_mounts": {"/data": {"source": "s3://data", "mode": "MOUNT"}}}
KUEUE = {"kueue": {"local_queue_name": "q"}}
LADDERS = {
    "cpu": ["10m", "150m", "500m", "1", "2", "3", "8"],
    "memory": ["8Mi", "100Mi", "512Mi", "1G", "2Gi", "5G", "16Gi"],
    "ephemeral-storage": ["1Mi", "100Mi", "1Gi", "2G", "5Gi", "20G", "100Gi"],
}
ANYTHING = Policy(
    privileged=True, host_paths=True, host_namespaces=True, capabilities=True, fuse=True
)


def inputs_of(namespace, facts, **fields):
    spec = to_spec({"run": "true", **fields})
    config = ContextConfig("broker", "east", namespace, "image", ContextSettings(), ANYTHING)
    return PodInputs(config, "ada", spec, options_of(spec.resources)[0], facts=facts)


def sent_pod(inputs):
    wanted = inputs.option.accelerator
    return final_pod(inputs, wanted and AcceleratorRequest.of(wanted).guess(), None)


def sizes(pod):
    spec = pod["spec"]
    containers = [*spec["containers"], *spec.get("initContainers", ())]
    return [(each["name"], requests_of({"containers": [each]})) for each in containers]


def some_limits(dice, kind):
    """Its minimums are small and its maximums large, so that several ranges seldom clash."""
    item = {"type": kind}
    for resource, ladder in LADDERS.items():
        middle = sorted(dice.choices(range(1, 6), k=2))
        steps = {"min": dice.randrange(3), "max": dice.randrange(3, 7)}
        if kind == "Container":
            steps |= {"defaultRequest": middle[0], "default": middle[1]}
        for field, step in steps.items():
            if dice.random() < 0.3:
                item.setdefault(field, {})[resource] = ladder[step]
        if dice.random() < 0.2:
            ratio = dice.choice(["1", "1.1", "1.7", "2", "4"])
            item.setdefault("maxLimitRequestRatio", {})[resource] = ratio
    if kind == "Container" and dice.random() < 0.2:
        item.setdefault("max", {})["nvidia.com/gpu"] = "1"
    return item


def some_rules(cluster, dice):
    namespace, ranges = new_namespace(cluster), []
    while len(ranges) < dice.randint(1, 3):
        kinds = dice.choice([["Container"], ["Pod"], ["Container", "Pod"]])
        limits = [some_limits(dice, kind) for kind in kinds]
        try:
            ranges.append(add_limit_range(cluster, namespace, f"r{len(ranges)}", *limits))
        except RestError as error:
            assert error.status == 422  # The range contradicts itself.
    totals = {"limits.cpu": "6", "limits.memory": "20Gi", "requests.cpu": "4", "memory": "16Gi"}
    hard = {key: total for key, total in totals.items() if dice.random() < 0.3}
    add_quota(cluster, namespace, "q", hard)
    quotas = rules_of_quotas([{"metadata": {"name": "q"}, "spec": {"hard": hard}}])
    return namespace, ClusterFacts(ranges=rules_of_ranges(ranges), quotas=quotas)


def some_job(dice):
    resources = {
        "cpus": dice.choice([0.1, 1, 2, 4]),
        "memory": dice.choice(["50Mi", "1+", "1", "4+"]),
        "disk_size": dice.choice([None, None, 1, 10]),
        "accelerators": dice.choice([None, None, "L4:1", "L4:2"]),
    }
    own = {"set_pod_resource_limits": dice.choice([None, None, True, 3])}
    own |= dice.choice([{}, {}, KUEUE])
    fields = {"resources": resources, "config": {"kubernetes": own}}
    return fields | dice.choice([{}, {"num_nodes": 2}]) | dice.choice([{}, COPY, MOUNT])


@pytest.mark.slow
def test_random_rules_admit_just_the_pods_that_fit_says_they_do(cluster):
    dice, seen = random.Random(15), Counter()
    spaces = [some_rules(cluster, dice) for _ in range(30)]
    for namespace, facts in spaces:
        for fields in [{}, {"num_nodes": 2}, *(some_job(dice) for _ in range(8))]:
            inputs = inputs_of(namespace, facts, **fields, **GIT)
            pod, violation = sent_pod(inputs), violation_of(unplaced_pod(inputs), inputs)
            answer, story = dry_run(cluster, namespace, pod), (facts, fields, violation)
            seen["refused" if violation else "admitted"] += 1
            if "resources" not in fields:
                assert violation is None, story
            if violation is None:
                assert isinstance(answer, dict), (answer, story)
                assert sizes(answer) == sizes(pod), story
                # A waiting line knows nothing of its jobs' workdirs.
                bare = inputs_of(namespace, facts, **fields)
                shape = asyncio.run(shape_of(bare.config, "ada", bare.spec, (), facts))
                [candidate] = shape.candidates
                wanted = inputs.option.accelerator
                device = wanted and AcceleratorRequest.of(wanted).guess()
                assert candidate.requirements.needs(device) == requests_of(answer["spec"]), story
            elif "2 pods need" not in violation:
                assert isinstance(answer, str), story
    assert min(seen["refused"], seen["admitted"]) > 40, seen


def in_main(**fields):
    return in_spec(containers=[fields])


def in_spec(**fields):
    return {"config": {"kubernetes": {"pod_config": {"spec": fields}}}}


@pytest.mark.parametrize("level", ["baseline", "restricted"])
def test_pod_security_admits_just_the_pods_that_fit_says_it_does(cluster, level):
    namespace = new_namespace(cluster)
    enforce(cluster, namespace, level)
    nfs = {"name": "v", "nfs": {"server": "nfs.example.com", "path": "/"}}
    always = [
        {},
        {"num_nodes": 2, "ssh": True, "volumes": {"/scratch": {"size": "1Gi"}}, **GIT, **COPY},
        {"num_nodes": 2, "config": {"kubernetes": KUEUE}},
        in_spec(securityContext={"runAsNonRoot": True}) | COPY,
        in_spec(containers=[{"name": "own", "image": "own"}]),
    ]
    unless_restricted = [
        in_spec(securityContext={"runAsUser": 0}),
        in_spec(volumes=[nfs]),
        in_main(securityContext={"capabilities": {"add": ["CHOWN"]}}),
        in_main(securityContext={"allowPrivilegeEscalation": True}),
    ]
    never = [
        MOUNT,
        in_spec(hostIPC=True),
        in_spec(volumes=[{"name": "v", "hostPath": {"path": "/data"}}]),
        in_main(securityContext={"capabilities": {"add": ["IPC_LOCK"]}}),
        in_main(securityContext={"seccompProfile": {"type": "Unconfined"}}),
        in_main(ports=[{"containerPort": 80, "hostPort": 80}]),
    ]
    for fields in (*always, *unless_restricted, *never):
        inputs = inputs_of(namespace, ClusterFacts(security_level=level), **fields)
        pod = sent_pod(inputs)
        answer, violation = dry_run(cluster, namespace, pod), violation_of(pod, inputs)
        if fields in never or (fields in unless_restricted and level == "restricted"):
            assert "violates PodSecurity" in answer, fields
            assert f"Pod Security level {level}" in violation
            assert ("mode: COPY" in violation) == (fields is MOUNT)
        else:
            assert (isinstance(answer, dict), violation) == (True, None), (fields, answer)
