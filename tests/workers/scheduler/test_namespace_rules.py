"""A worker learns its namespace's rules, and follows them as they change."""

import json

import yaml

from tests.support.checkout import blocks
from tests.support.jobs import Gate, job, pod_of, pods_of
from tests.support.namespace_rules import NAMESPACES, add_limit_range, add_quota, enforce
from tests.support.rbac import allowing, new_namespace, token_with, way_to, write_kubeconfig
from tests.support.ssh_keys import new_key
from tests.support.uploads import make
from tests.support.waiting import eventually
from workers.cluster.permissions import ALWAYS

MANUAL = "docs/operate/namespace-rules.md"
[SMALL_DEFAULTS] = yaml.safe_load(blocks(MANUAL, "yaml")[0])["spec"]["limits"]
KUEUE = "kueue.x-k8s.io/"
POOL = {"key": "pool", "value": "research", "effect": "NoSchedule"}


def plain_jobs_succeed(client, tmp_path):
    work = make(tmp_path / "work", {"hello": "hello"})
    gang = {"run": "grep -q hello hello", "num_nodes": 2, "workdir": str(work)}
    jobs = [{"run": "true"}, {"run": "true", "resources": {"accelerators": "L4:1"}}, gang]
    assert {each.fit for each in client.fit_many(jobs)} == {"now"}
    ended = client.wait_many([each.id for each in client.submit_many(jobs)], 60)
    assert [(each.state, each.attempt) for each in ended] == [("succeeded", 1)] * 3, ended


def refusal_of(client, spec):
    """`fit` and the rejection must agree."""
    [answer] = eventually(lambda: [each for each in client.fit(spec) if each.fit == "never"])
    ended = client.wait(client.submit(spec).id, 30)
    assert (ended.state, ended.reason) == ("rejected", answer.reason)
    assert answer.message in ended.message
    return f"{answer.reason}: {answer.message}"


def test_rules_that_come_and_go(installation, cluster, tmp_path):
    cluster.add_node("node")
    space = new_namespace(cluster)
    add_limit_range(cluster, space, "sizes", SMALL_DEFAULTS)
    add_quota(cluster, space, "team", {"limits.cpu": "12", "requests.nvidia.com/gpu": "2"})
    settings = {"kubernetes": {"namespace": space}, "policy": {"capabilities": True}}
    installation.start_worker(cluster, settings=settings)
    client = installation.client

    # Nothing announces this rule, so the worker hears of it from a refusal.
    enforce(cluster, space, "restricted")
    first = client.wait(client.submit({"run": "true"}).id, 30)
    assert (first.state, first.attempt) == ("succeeded", 1), first.message
    plain_jobs_succeed(client, tmp_path)

    [promised] = blocks(MANUAL, "text")
    assert refusal_of(client, job(cpus=9)).split() == ["NamespaceRefused:", *promised.split()]
    assert refusal_of(client, job(gpus="L4:2", num_nodes=2)) == (
        "NamespaceRefused: the ResourceQuota team allows 2 requests.nvidia.com/gpu in all, and "
        "the job's 2 pods need 4. Lower resources.accelerators or num_nodes, or ask an "
        "administrator to raise the quota"
    )
    assert "ignore_disk_size" in refusal_of(client, {"resources": {"disk_size": 5000}, "run": "a"})
    locking = {"containers": [{"securityContext": {"capabilities": {"add": ["IPC_LOCK"]}}}]}
    rdma = job("true", config={"kubernetes": {"pod_config": {"spec": locking}}})
    assert "restricted, which forbids the capability IPC_LOCK" in refusal_of(client, rdma)
    enforce(cluster, space, "privileged")
    eventually(lambda: client.fit(rdma)[0].fit == "now")

    # A job that is already waiting is judged again.
    cluster.patch("/api/v1/nodes/node", {"spec": {"unschedulable": True}})
    eventually(lambda: client.fit(job())[0].fit == "later")
    waiting = client.submit(job(cpus=6))
    installation.until(waiting, state="queued")
    add_limit_range(cluster, space, "pods", {"type": "Pod", "max": {"cpu": "4"}})
    assert "the LimitRange pods has a max of 4" in client.wait(waiting.id, 30).message


def test_rules_that_the_worker_may_not_read(installation, cluster, tmp_path):
    cluster.add_node("node")
    space = new_namespace(cluster)
    add_limit_range(cluster, space, "sizes", SMALL_DEFAULTS | {"default": {"cpu": "500m"}})
    add_limit_range(cluster, space, "pods", {"type": "Pod", "maxLimitRequestRatio": {"cpu": "2"}})
    add_quota(cluster, space, "team", {"limits.memory": "40Gi"})
    enforce(cluster, space, "restricted")
    older = [each for each in ALWAYS if each.resource not in ("limitranges", "resourcequotas")]
    way = way_to(cluster, space, token=token_with(cluster, space, older))
    kubeconfig = write_kubeconfig(tmp_path / "older", {"east": way})
    worker = installation.start_worker(kubeconfig, settings=allowing("east"), ready=["east"])

    plain_jobs_succeed(installation.client, tmp_path)
    assert "a LimitRange has a max of 8 cpu" in refusal_of(installation.client, job(cpus=9))
    assert [each["permission"] for each in worker.logged("a permission is missing")] == [
        "list and watch limitranges",
        "list and watch resourcequotas",
    ]


def add(path, value):
    return {"op": "add", "path": path, "value": value}


def like_kueue_with_a_default_queue(_):
    return [
        add("/metadata/labels/kueue.x-k8s.io~1queue-name", "default"),
        add("/spec/schedulingGates", [{"name": f"{KUEUE}admission"}]),
    ]


def test_kueues_default_queue_takes_a_gang_whole(installation, cluster, admission):
    cluster.add_node("node", taints=[POOL])
    admission["*"] = like_kueue_with_a_default_queue
    installation.start_worker(cluster)
    sent = installation.client.submit(job("true", "L4:1", num_nodes=2))
    installation.until(sent, state="starting", reason="SchedulingGated")

    pods = eventually(lambda: len(found := pods_of(cluster, sent)) == 2 and found)
    for rank, pod in enumerate(pods):
        labels, spec = pod["metadata"]["labels"], pod["spec"]
        assert labels[f"{KUEUE}pod-group-name"] == f"{sent.id}-1"
        assert labels[f"{KUEUE}pod-group-pod-index"] == str(rank)
        assert pod["metadata"]["annotations"][f"{KUEUE}pod-group-total-count"] == "2"
        assert "matchFields" not in str(spec.get("affinity"))
        # What Kueue does when it admits the group to a ResourceFlavor.
        admitted = {"schedulingGates": None, "tolerations": [*spec["tolerations"], POOL]}
        cluster.patch(f"{NAMESPACES}/default/pods/{pod['metadata']['name']}", {"spec": admitted})
    assert installation.client.wait(sent.id, 30).state == "succeeded"


def like_openshift_with_istio(pod):
    spec, given = pod["spec"], pod["spec"].get("securityContext", {})
    users = [given, *(c.get("securityContext", {}) for c in spec.get("initContainers", ()))]
    if "fsGroup" in given or any("runAsUser" in each for each in users):
        return {
            "code": 403,
            "message": "unable to validate against any security context constraint",
        }
    proxy = {"name": "istio-proxy", "image": "proxy", "resources": {"requests": {"cpu": "2"}}}
    if pod["metadata"].get("annotations", {}).get("sidecar.istio.io/nativeSidecar") == "true":
        native = proxy | {"restartPolicy": "Always"}
        injected = add("/spec/initContainers", [native, *spec.get("initContainers", ())])
    else:
        injected = add("/spec/containers/-", proxy)
    ranged = {"fsGroup": 1000680000, "runAsUser": 1000680000}
    return [injected, add("/spec/securityContext", given | ranged)]


def test_what_admission_adds_is_foreseen(installation, cluster, admission, tmp_path):
    cluster.add_node("node", cpus=8, agent=False)
    admission["*"] = like_openshift_with_istio
    installation.start_worker(cluster)
    client = installation.client
    assert [each.fit for each in client.fit_many([job(cpus=6), job(cpus=7)])] == ["now", "never"]

    key = new_key(tmp_path / "key").read_text()
    client.create_secret("git", {"key": key}, kind="git-ssh")
    not_root = {"kubernetes": {"pod_config": {"spec": {"securityContext": {"runAsNonRoot": True}}}}}
    fetching = job(workdir={"url": "git@example.com:a.git"}, file_mounts={"/data": "s3://data"})
    plain, strict = client.submit_many([fetching, fetching | {"config": not_root}])
    for each in (plain, strict):
        names = [c["name"] for c in pod_of(cluster, each)["spec"]["initContainers"]]
        assert names == ["istio-proxy", "git-clone", "broker-copy-0"]
    [main] = pod_of(cluster, plain)["spec"]["containers"]
    assert {"name": "HOME", "value": "/home/broker"} in main["env"]


def test_check_tries_more_pods_and_looks_at_taints(installation, cluster, admission):
    def picky(pod):
        if "nvidia.com/gpu" in pod["spec"]["containers"][0]["resources"].get("limits", ()):
            return {"code": 403, "message": "GPUs need a cost centre"}
        if pod["spec"].get("initContainers"):
            return {"code": 403, "message": "no init containers"}
        proxy, validation = ({"name": f"istio-{n}", "image": "a"} for n in ("proxy", "validation"))
        return [add("/spec/containers/-", proxy), add("/spec/initContainers", [validation])]

    cluster.add_node("open", taints=[{"key": "nvidia.com/gpu", "effect": "NoSchedule"}])
    cluster.add_node("kept", gpu="NVIDIA-L40", taints=[POOL])
    add_limit_range(cluster, "default", "sizes", SMALL_DEFAULTS)
    admission["*"] = picky
    result = installation.run("check", "--json", clusters=[cluster])
    report = json.loads(result.stdout.splitlines()[-1])
    assert "the LimitRange sizes has a min of 50m cpu per Container" in report["rules"]
    gpu, gang, taint, istio = (each["problem"] for each in report["findings"])
    assert gpu.startswith("a test pod with a GPU was refused") and "cost centre" in gpu
    assert gang.startswith("a test pod of a multi-node job was refused")
    assert taint.startswith("every node with L40") and taint.endswith("pool=research:NoSchedule")
    assert istio.startswith("Istio's proxy starts after")


def test_a_worker_that_stops_lets_a_deleted_namespace_go(installation, cluster, tmp_path):
    cluster.add_node("node")
    space = new_namespace(cluster)
    settings = {"kubernetes": {"namespace": space}}
    worker = installation.start_worker(cluster, settings=settings)
    sent = installation.client.submit(job(Gate(tmp_path / "gate").script))
    installation.until(sent, state="running")
    assert worker.stop() == 0
    assert pod_of(cluster, sent)["metadata"]["finalizers"]

    worker = installation.start_worker(cluster, settings=settings)
    cluster.delete(f"{NAMESPACES}/{space}")
    assert worker.stop() == 0
    assert "finalizers" not in pod_of(cluster, sent)["metadata"]
