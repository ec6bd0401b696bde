"""A worker that is kept to one namespace, with a real token and a quota."""

import yaml

from tests.support.jobs import job, pod_of
from tests.support.metrics import Port
from tests.support.waiting import eventually

NAMESPACE = "/api/v1/namespaces/tenant"
RBAC = "/apis/rbac.authorization.k8s.io/v1/namespaces/tenant"


def rules(*pod_verbs):
    verbs = {
        "pods": ["get", "list", "watch", "patch", "delete", *pod_verbs],
        "secrets": ["create", "get", "update", "delete"],
    }
    return {"rules": [{"apiGroups": [""], "resources": [k], "verbs": v} for k, v in verbs.items()]}


def tenants_kubeconfig(cluster, path):
    cluster.add_namespace("tenant")
    named = {"metadata": {"name": "worker"}}
    cluster.create(f"{NAMESPACE}/serviceaccounts", named)
    cluster.create(f"{RBAC}/roles", named | rules("create"))
    subject = {"kind": "ServiceAccount", "name": "worker", "namespace": "tenant"}
    binding = {"roleRef": {"kind": "Role", "name": "worker"}, "subjects": [subject]}
    cluster.create(f"{RBAC}/rolebindings", named | binding)
    token = cluster.create(f"{NAMESPACE}/serviceaccounts/worker/token", {"spec": {}})
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": token["status"]["token"]}
    config["contexts"][0]["context"]["namespace"] = "tenant"
    path.write_text(yaml.safe_dump(config))
    return path


def test_launching_with_rights_in_one_namespace(installation, cluster, tmp_path):
    cluster.add_node("a-l40", gpu="NVIDIA-L40")
    cluster.add_node("l4")
    port = Port.of_new_worker(
        installation,
        tenants_kubeconfig(cluster, tmp_path / "tenant"),
        settings={"kubernetes": {"allowed_contexts": ["east"]}},
        ready=["east"],
    )
    client = installation.client
    assert client.fit(job(gpus="L4"))[0].fit == "unknown"
    assert "unknown" in client.contexts()[0].message
    running = installation.until(client.submit(job(gpus="L4")), state="running")
    assert pod_of(cluster, running)["spec"]["nodeName"] == "l4"

    quotas, gpus = f"{NAMESPACE}/resourcequotas", "requests.nvidia.com/gpu"
    cluster.create(quotas, {"metadata": {"name": "gpus"}, "spec": {"hard": {gpus: "4"}}})
    full = {"status": {"hard": {gpus: "4"}, "used": {gpus: "4"}}}
    cluster.patch(f"{quotas}/gpus/status", full)
    first = client.submit(job("true", "L4"))
    assert gpus in installation.until(first, state="queued", reason="QuotaExceeded").message
    behind = client.submit_many(job("true", "L4") for _ in range(2))
    dry_runs = count_dry_runs(cluster)
    eventually(lambda: count_dry_runs(cluster) >= dry_runs + 2)
    assert [client.status(each.id).attempt for each in (first, *behind)] == [1, 0, 0]
    assert client.wait(client.submit(job("true")).id, 30).state == "succeeded"
    cluster.patch(f"{quotas}/gpus/status", {"status": {"used": {gpus: "1"}}})
    ended = client.wait_many([each.id for each in (first, *behind)], 30)
    assert {each.state for each in ended} == {"succeeded"}

    assert port.value("broker_worker_pods_forbidden_total") == 0
    cluster.patch(f"{RBAC}/roles/worker", rules())
    denied = client.submit(job("true", cpus=2))
    assert "quota" not in installation.until(denied, state="queued", reason="Forbidden").message
    # The alert needs a number that keeps rising, although there is no second attempt.
    eventually(lambda: port.value("broker_worker_pods_forbidden_total") >= 2)
    assert client.status(denied.id).attempt == 1
    cluster.patch(f"{RBAC}/roles/worker", rules("create"))
    assert client.wait(denied.id, 30).state == "succeeded"


def count_dry_runs(cluster):
    lines = cluster.get("/metrics").splitlines()
    counters = [line for line in lines if line.startswith("apiserver_request_total{")]
    return sum(int(line.split()[-1]) for line in counters if 'dry_run="All"' in line)
