"""Limits, weights and reservations on the real control plane."""

from tests.support.jobs import job, pod_of
from tests.support.waiting import eventually


def test_a_limit_spans_contexts(installation, cluster, second_cluster):
    cluster.add_node("east-1", gpus=4)
    second_cluster.add_node("west-1", gpus=4)
    installation.start_worker(cluster, second_cluster, settings={"owners": {"*": {"max_gpus": 3}}})
    client = installation.client
    first = client.submit(job(gpus="L4:2", infra="k8s/east"))
    installation.until(first, state="running")
    second, greedy = client.submit_many([job(gpus="L4:2", infra="k8s/west"), job(gpus="L4:4")])
    waiting = installation.until(second, state="queued", reason="GpuLimitReached")
    assert "max_gpus is 3, with 2 in use" in waiting.message
    rejected = client.wait(greedy.id, 30)
    assert (rejected.state, rejected.reason) == ("rejected", "OverGpuLimit")
    assert {each.fit for each in client.fit(job(gpus="L4:4"))} == {"never"}

    client.cancel(first.id)
    installation.until(second, state="running", context="west")


def test_a_reservation_holds_small_jobs_back_until_its_job_starts_or_goes(installation, cluster):
    cluster.add_node("only", gpus=4)
    installation.start_worker(cluster, settings={"scheduling": {"reserve_after": 0.5}})
    ada, bob = installation.client, installation.client_of("bob")
    first = bob.submit(job(gpus="L4:1"))
    installation.until(first, state="running")

    def held_back_by(large):
        eventually(lambda: "room on only is reserved" in (ada.status(large.id).message or ""))
        small = bob.submit(job(gpus="L4:1"))
        assert "a job of ada" in installation.until(small, reason="Reserved").message
        return small

    withdrawn = ada.submit(job(gpus="L4:4"))
    second = held_back_by(withdrawn)
    ada.cancel(withdrawn.id)
    installation.until(second, state="running")

    large = ada.submit(job(gpus="L4:4"))
    third = held_back_by(large)
    for each in (first, second):
        bob.cancel(each.id)
    installation.until(large, state="running")
    assert installation.until(third, reason="GpusBusy").attempt == 0


def test_free_gpus_are_dealt_out_by_weight(installation, cluster):
    cluster.add_node("only", gpus=6, agent=False)
    client = installation.client
    settings = {"owners": {"ada": {"weight": 2}}}
    cluster.patch("/api/v1/nodes/only", {"spec": {"unschedulable": True}})
    installation.start_worker(cluster, settings=settings)
    bobs = installation.client_of("bob").submit_many([job(gpus="L4:1")] * 6)
    adas = client.submit_many([job(gpus="L4:1")] * 6)
    for each in (bobs[-1], adas[-1]):
        installation.until(each, reason="NodesUnavailable")
    cluster.patch("/api/v1/nodes/only", {"spec": {"unschedulable": False}})
    assert {pod_of(cluster, each)["spec"]["nodeName"] for each in adas[:4] + bobs[:2]} == {"only"}
