"""Where jobs run, why they wait, and in what order they start."""

from tests.support.clusters import PODS
from tests.support.jobs import job, no_pod_is_left, pod_of, pods_of


def test_jobs_fit_what_others_have_left_free(installation, cluster):
    cluster.add_node("busy", gpus=4, cpus=8, memory="16Gi", agent=False)
    wants = {"nvidia.com/gpu": "3", "cpu": "6", "memory": "12Gi"}
    theirs = {"name": "theirs", "image": "x", "resources": {"limits": wants}}
    spec = {"nodeName": "busy", "containers": [theirs]}
    cluster.add_pod_manifest({"metadata": {"name": "theirs"}, "spec": spec})
    installation.start_worker(cluster)
    client = installation.client
    specs = {"GpusBusy": job(gpus="L4:2"), "CpusBusy": job(cpus=3), "MemoryBusy": job(memory=6)}
    waiting = client.submit_many(specs.values())
    for reason, each in zip(specs, waiting, strict=True):
        details = installation.until(each, state="queued", reason=reason)
        assert "short" in details.message
        assert details.attempt == 0
    assert not cluster.pods("broker/job")

    cluster.delete(f"{PODS}/theirs", gracePeriodSeconds=0)
    assert {pod_of(cluster, each)["spec"]["nodeName"] for each in waiting} == {"busy"}


def test_the_best_fit_among_contexts_or_a_rejection(installation, cluster, second_cluster):
    cluster.add_node("a-large", gpus=8)
    cluster.add_node("b-small", gpus=2)
    cluster.add_node("c-plain", gpu=None)
    second_cluster.add_node("h100", gpu="NVIDIA-H100-80GB-HBM3")
    client = installation.client
    both = (cluster, second_cluster)
    installation.start_worker(*both, arguments=["--context", "east"], ready=["east"])

    small, plain = client.submit_many([job(gpus="L4:2"), job(infra="k8s/east")])
    assert pod_of(cluster, small)["spec"]["nodeName"] == "b-small"
    assert pod_of(cluster, plain)["spec"]["nodeName"] == "c-plain"

    nowhere, elsewhere, confined = client.submit_many(
        [job(gpus="A100:1"), job("true", "H100:1"), job(gpus="H100:1", infra="k8s/east")]
    )
    assert client.wait(confined.id, 30).state == "rejected"
    # West has not been heard yet.
    assert {client.status(each.id).state for each in (nowhere, elsewhere)} == {"queued"}

    installation.start_worker(*both, arguments=["--context", "west"], ready=["west"])
    rejected = client.wait(nowhere.id, 30)
    assert (rejected.state, rejected.reason, rejected.attempt) == ("rejected", "NeverFits", 0)
    assert all(word in rejected.message for word in ("east", "L4", "west", "H100"))
    pinned = client.submit(job("true", infra="k8s/west"))
    for each in client.wait_many([elsewhere.id, pinned.id], 30):
        assert (each.state, each.context) == ("succeeded", "west")
    client.cancel_many([small.id, plain.id])
    for each in both:
        no_pod_is_left(each)


def test_jobs_start_by_priority_and_then_in_order_of_submission(installation, cluster):
    cluster.add_node("gpu-1", gpus=1)
    installation.start_worker(cluster)
    client = installation.client
    first = installation.until(client.submit(job(gpus="L4:1")), state="running")
    sent = client.submit_many(job("true", "L4:1", name=name) for name in "abc")
    sent += [client.submit(job("true", "L4:1", name="d", cpus=2))]
    sent += [client.submit(job("true", "L4:1", name="e"))]
    sent += [client.submit(job("true", "L4:1", name="urgent", priority=5))]
    for each in sent:
        installation.until(each, state="queued")
    client.cancel(first.id)
    ended = client.wait_many([each.id for each in sent], 60)
    order = [each.name for each in sorted(ended, key=lambda each: each.started_at)]
    assert order == ["urgent", *"abcde"]


def test_a_job_waits_for_quota(installation, cluster):
    cluster.add_node("gpu-1")
    quotas, hard = "/api/v1/namespaces/default/resourcequotas", {"hard": {"pods": "0"}}
    cluster.create(quotas, {"metadata": {"name": "none"}, "spec": hard})
    cluster.patch(f"{quotas}/none/status", {"status": {**hard, "used": {"pods": "0"}}})
    installation.start_worker(cluster)
    sent = installation.client.submit(job("true"))
    waiting = installation.until(sent, state="queued", reason="QuotaExceeded")
    assert "exceeded quota" in waiting.message
    assert not pods_of(cluster, sent)
    cluster.delete(f"{quotas}/none")
    assert installation.client.wait(sent.id, 40).state == "succeeded"
