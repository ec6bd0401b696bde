"""Random clusters, with the answers that kube-scheduler 1.34 gave."""

from broker.model.accelerator import Accelerator
from tests.support.fit_cases import CASES
from workers.placement.capacity import Capacity
from workers.placement.fit import check_fit
from workers.placement.requirements import requirements_of


def demand_in(case):
    job, resources = case["job"], case["job"]["resources"]
    name, count = resources["accelerators"].split(":")
    requests = {"cpu": resources["cpus"], "memory": resources["memory"]}
    spec = {
        "containers": [{"resources": {"requests": requests}}],
        "nodeSelector": job["node_selector"],
        "tolerations": job.get("tolerations"),
    }
    return requirements_of(spec, Accelerator(name=name, count=int(count)))


def verdict(case, pods):
    capacity = Capacity()
    for node in case["nodes"]:
        capacity.put_node(node)
    for pod in pods:
        capacity.put_pod(pod)
    return check_fit(capacity, demand_in(case)).fit


def disagreements(agrees):
    assert len(CASES) == 300
    return [case["job"]["name"] for case in CASES if not agrees(case)]


def test_now_agrees_with_the_scheduler():
    assert not disagreements(lambda c: (verdict(c, c["pods"]) == "now") == c["fits_now"])


def test_empty_nodes_agree_with_the_scheduler():
    assert not disagreements(lambda c: (verdict(c, []) == "now") == c["fits_without_pods"])


def test_load_never_decides_a_never():
    assert not disagreements(
        lambda c: (verdict(c, c["pods"]) == "never") == (verdict(c, []) == "never")
    )
