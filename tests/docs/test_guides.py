"""The commands of docs/start/quick-start.md and docs/operate/deploy.md, run as they stand."""

import re
from contextlib import closing, suppress
from http.client import HTTPConnection

import pytest
from dotenv import dotenv_values

from tests.support.checkout import blocks
from tests.support.kubeconfigs import RBAC
from tests.support.rbac import way_to, write_kubeconfig
from tests.support.rights import listed, rest_as, rights
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def scripts(page):
    return blocks(f"docs/{page}", "sh")


def get(port, path, **headers):
    with suppress(ConnectionError), closing(HTTPConnection(f"127.0.0.1:{port}")) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def rights_left(cluster):
    kinds = ("roles", "rolebindings", "clusterroles", "clusterrolebindings")
    found = (each for kind in kinds for each in cluster.get(f"{RBAC}/{kind}")["items"])
    return [each for each in found if each["metadata"]["name"] == "kube-broker:ml:broker-worker"]


def test_the_quick_start_and_uninstalling(stack, cluster):
    cluster.add_node("node")
    cluster.add_namespace("ml")  # Its default account, which takes a controller manager.
    write_kubeconfig(stack.folder / "admin", {"east": way_to(cluster)})
    prepare, *use = scripts("start/quick-start.md")
    assert "others can read" not in stack.shell(prepare).stderr
    stack.up(stack.services(), "redis", "worker")
    said = stack.shell("".join(use)).stdout
    assert re.search(r"east +L4", said)
    assert re.search(r"first .*succeeded", said)
    assert said.count("epoch 3 loss 0.125") == 2

    eventually(lambda: not cluster.pods())
    stack.down()
    stack.shell(scripts("operate/deploy.md")[-1])
    assert not cluster.get("/api/v1/namespaces/ml/secrets")["items"]
    assert rights_left(cluster) == []


def test_three_clusters_with_compose(stack, cluster, second_cluster):
    for each, namespaces in ((cluster, ["ml", "research"]), (second_cluster, ["ml"])):
        each.add_node("node")
        for name in namespaces:
            each.add_namespace(name)
    ways = {"east": way_to(cluster), "west": way_to(second_cluster), "north": way_to(cluster)}
    write_kubeconfig(stack.folder / "admin", ways)
    name, prepare, use = scripts("operate/deploy.md#Three clusters with Compose")
    stack.shell(name + prepare)
    # The quick start has run the form for servers on loopback.
    stack.up(stack.services("--file compose.yaml"), "redis", "dashboard", "worker")
    assert re.findall(r"hello from (\w+)", stack.shell(use).stdout) == list(ways)

    _, metrics = get(stack.port(9464), "/metrics")
    assert set(re.findall(r'context="(\w+)"', metrics)) == set(ways)
    assert eventually(lambda: get(stack.port(8470), "/"))[0] == 401
    token = dotenv_values(stack.folder / ".env")["BROKER_DASHBOARD_TOKEN"]
    status, jobs = get(stack.port(8470), "/api/jobs", Authorization=f"Bearer {token}")
    assert status == 200
    assert all(f'"{name}"' in jobs for name in ways)
    assert not re.search("forbidden|NOPERM|no permissions", stack.log("worker"), re.IGNORECASE)


def test_helm(stack, cluster):
    write_kubeconfig(stack.folder / "admin", {"east": way_to(cluster)})
    url = "rediss://broker-worker:password@redis.example"
    [install] = scripts("operate/deploy.md#A worker in each cluster with Helm")
    assert "serve the context east" in stack.shell(install, WORKER_URL=url).stdout
    account = rest_as(cluster, "broker", "broker-worker")
    eventually(lambda: rights(account, "jobs") == listed())
    deployment = cluster.get("/apis/apps/v1/namespaces/broker/deployments/broker-worker")
    source = deployment["spec"]["template"]["spec"]["containers"][0]["env"][0]["valueFrom"]
    name, key = source["secretKeyRef"]["name"], source["secretKeyRef"]["key"]
    assert key in cluster.get(f"/api/v1/namespaces/broker/secrets/{name}")["data"]
