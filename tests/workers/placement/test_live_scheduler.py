"""Fresh random clusters, with the real kube-scheduler as the check_fit."""

import random

from broker.model.accelerator import parse_accelerator
from tests.support.placement import GPU, PRODUCT, affinity, capacity_of, container, node, pod, taint
from tests.support.waiting import eventually
from workers.placement.fit import device_for
from workers.placement.requirements import requirements_of, tolerations_for

PODS = "/api/v1/namespaces/default/pods"


def random_spec(rng, gpus=0):
    main = container(rng.choice(["250m", 1, 3.5]), rng.choice(["1G", "3Gi", "4e9"]), gpus)
    main["resources"]["requests"]["ephemeral-storage"] = rng.choice(["0", "1G", "6G"])
    inits = [
        container(rng.choice([1, 2]), "2Gi", name=f"init{index}")
        | rng.choice([{}, {"restartPolicy": "Always"}])
        for index in range(rng.choice([0, 0, 1, 2]))
    ]
    spec = {"containers": [main], "initContainers": inits}
    if rng.random() < 0.1:
        spec["resources"] = {"requests": {"cpu": "7500m", "memory": "9Gi"}}
    return spec


def random_cluster(rng, case):
    for name in (f"{case}-{index}" for index in range(rng.randint(1, 3))):
        yield node(
            name,
            rng.choice(["NVIDIA-L4"] * 4 + ["NVIDIA-L40"]),
            cpus=rng.choice(["7910m", 16]),
            memory=rng.choice(["15999999999500m", "32Gi"]),
            labels={"case": case, "rack": str(rng.randint(1, 3))},
            has={"pods": rng.choice(["2", "110"]), "ephemeral-storage": "10G"},
            taints=rng.choice([[], [taint(GPU)], [taint("team", "red")]]),
            unschedulable=rng.random() < 0.1,
        )
        for index in range(rng.randint(0, 2)):
            phase = rng.choice(["Running", "Running", "Pending", "Succeeded"])
            yield pod(f"{name}-{index}", name, phase=phase, **random_spec(rng, rng.randint(0, 2)))


def random_job(rng, case):
    spec = random_spec(rng) | {"nodeSelector": {"case": case}}
    spec["tolerations"] = rng.choice([[], [{"key": "team", "operator": "Exists"}]])
    if rng.random() < 0.4:
        operator = rng.choice(["In", "NotIn", "Gt", "Lt"])
        rack = {"key": "rack", "operator": operator, "values": ["2"]}
        spec["affinity"] = affinity({"matchExpressions": [rack]})
    return spec, parse_accelerator(f"L4:{rng.choice([1, 2, 4])}")


def test_placement_agrees_with_the_live_scheduler(cluster):
    rng = random.Random(7)
    cases = [f"c{index}" for index in range(50)]
    for case in cases:
        for manifest in random_cluster(rng, case):
            is_pod = "containers" in manifest["spec"]
            (cluster.add_pod_manifest if is_pod else cluster.add_node_manifest)(manifest)
    capacity = capacity_of(*cluster.get("/api/v1/nodes")["items"], *cluster.pods())

    ours = {}
    for case in cases:
        spec, accelerator = random_job(rng, case)
        demand = requirements_of(spec, accelerator)
        ours[case] = capacity.place(demand) is not None
        device = device_for(capacity, demand)
        spec["containers"][0]["resources"]["limits"] = {device.resource: str(device.count)}
        spec["tolerations"] += tolerations_for(device, False)
        spec["nodeSelector"][PRODUCT] = "NVIDIA-L4"
        cluster.create(PODS, {"metadata": {"name": case, "labels": {"job": "y"}}, "spec": spec})

    def answers():
        pods = cluster.pods("job")
        decided = all(each["status"].get("conditions") for each in pods)
        return decided and {each["metadata"]["name"]: "nodeName" in each["spec"] for each in pods}

    assert eventually(answers) == ours
    assert 10 <= sum(ours.values()) <= 40
