"""Nodes and contexts that fail for a while. Jobs wait, or go elsewhere."""

from tests.support.checks import QUICK, Probe, succeeds
from tests.support.clusters import NODES
from tests.support.jobs import job, no_pod_is_left, path_of, pod_of, pods_of
from tests.support.waiting import eventually

PRODUCT = "nvidia.com/gpu.product"
TAINT = [{"key": "example.com/maintenance", "effect": "NoSchedule"}]
UNADMITTED = {"status": {"phase": "Failed", "reason": "UnexpectedAdmissionError"}}


def test_jobs_wait_while_a_label_is_missing_or_a_taint_is_on(installation, cluster):
    worker = installation.start_worker(cluster, settings=QUICK)
    client = installation.client
    first = client.submit(job("true", "L4:1"))
    installation.until(first, reason="NoNodes")
    cluster.add_node("a", gpus=1, taints=TAINT)
    installation.until(first, reason="NodesUnavailable")
    cluster.patch(f"{NODES}/a", {"spec": {"taints": None}})
    installation.until(first, state="succeeded")

    blocker = Probe(installation, "blocker", gpus="L4:1")
    blocker.running()
    waiting = client.submit(job("true", "L4:1"))
    tainted = [{"spec": {"taints": each}} for each in (TAINT, None)]
    unlabelled = [{"metadata": {"labels": {PRODUCT: each}}} for each in (None, "NVIDIA-L4")]
    for change, back in (tainted, unlabelled):
        installation.until(waiting, reason="GpusBusy")
        cluster.patch(f"{NODES}/a", change)
        installation.until(waiting, reason="NodesUnavailable")
        worker.stop()
        worker = installation.start_worker(cluster, settings=QUICK)
        assert client.fit(job(gpus="L4:1"))[0].fit == "later"
        assert client.wait(client.submit(job(gpus="L4:2")).id, 30).reason == "NeverFits"
        cluster.patch(f"{NODES}/a", back)
    blocker.succeeds_once()
    assert installation.until(waiting, state="succeeded").attempt == 1


def test_a_retry_avoids_the_node_that_could_not_start_it(installation, cluster, second_cluster):
    for name in ("a", "b"):
        cluster.add_node(name, gpus=1, agent=False)
    installation.start_worker(cluster, second_cluster, settings=QUICK)
    client = installation.client

    def node_of(sent, attempt):
        return pod_of(cluster, sent, attempt)["spec"]["nodeName"]

    unlucky, other = client.submit_many([job("true", "L4:1"), job("true", "L4:1")])
    bad, good = node_of(unlucky, 1), node_of(other, 1)
    cluster.patch(f"{path_of(pod_of(cluster, unlucky))}/status", UNADMITTED)
    eventually(lambda: f"avoids {bad}" in (client.status(unlucky.id).message or ""))
    # It holds up no job of its shape.
    assert node_of(client.submit(job("true", "L4:1")), 1) == bad
    cluster.patch(f"{path_of(pod_of(cluster, other))}/status", {"status": {"phase": "Succeeded"}})
    assert node_of(unlucky, 2) == good

    second_cluster.add_node("c")
    cluster.patch(f"{path_of(pod_of(cluster, unlucky, 2))}/status", UNADMITTED)
    done = installation.until(unlucky, state="succeeded")
    assert [each.nodes for each in done.attempts] == [[bad], [good], ["c"]]


def test_a_pod_that_one_context_refuses_runs_in_another(installation, cluster, second_cluster):
    cluster.add_node("east-1")
    second_cluster.add_node("west-1", gpus=1)
    broken = {"pod_config": {"spec": {"priorityClassName": "absent"}}}
    settings = QUICK | {"kubernetes": {"context_configs": {"east": broken}}}
    installation.start_worker(cluster, second_cluster, settings=settings)
    client = installation.client
    blocker = Probe(installation, "blocker", gpus="L4:1", infra="k8s/west")
    blocker.running()

    sweep = client.submit_many([job("true", "L4:1", infra_retries=0)] * 3)
    kept, too_large = client.submit_many([job(infra="k8s/east"), job(gpus="L4:2")])
    for each in client.wait_many([kept.id, too_large.id], 30):
        assert (each.state, each.reason, each.attempt) == ("failed", "PodRefused", 1)
        assert "no PriorityClass" in each.message
    for each in sweep:
        installation.until(each, state="queued", attempt=1, reason="GpusBusy")
    blocker.succeeds_once()
    for each in sweep:
        refused, ran = installation.until(each, state="succeeded").attempts
        assert (refused.outcome, refused.reason, ran.context) == ("withdrawn", "PodRefused", "west")


def test_all_ranks_are_told_while_one_is_still_stopping(installation, cluster):
    cluster.add_node("idle", agent=False)
    installation.start_worker(cluster, settings=QUICK)
    sent = installation.client.submit(job(num_nodes=2))
    eventually(lambda: sum("nodeName" in p["spec"] for p in pods_of(cluster, sent)) == 2)
    cluster.delete(path_of(pods_of(cluster, sent)[1]))
    eventually(lambda: all("deletionTimestamp" in p["metadata"] for p in pods_of(cluster, sent)))
    for pod in pods_of(cluster, sent):
        cluster.patch(f"{path_of(pod)}/status", {"status": {"phase": "Failed"}})
    first = installation.until(sent, attempt=2).attempts[0]
    assert (first.reason, first.message[:6]) == ("PodLost", "rank 1")


def test_the_advice_for_a_deleted_identity_works_first_time(installation, cluster):
    cluster.add_node("a")
    installation.start_worker(cluster, settings=QUICK).kill()
    name = f"broker-identity.{installation.prefix}"
    cluster.delete(f"/api/v1/namespaces/default/secrets/{name}")
    waiting = installation.client.submit(job("true", "L4:1"))

    worker = installation.start_worker(cluster, settings=QUICK, ready=False)
    [complaint] = eventually(lambda: worker.logged("cannot serve the context yet"))
    assert f"default/{name} is missing" in complaint["error"]
    assert "`broker contexts forget east`" in complaint["error"]
    assert name in installation.run("check", clusters=[cluster]).stdout
    succeeds(installation.run("contexts", "forget", "east"))
    installation.until(waiting, state="succeeded")
    no_pod_is_left(cluster)
