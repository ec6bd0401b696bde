"""Workers and pods that go away. No job is lost, and no attempt runs twice."""

from tests.support.clusters import NODES
from tests.support.jobs import Gate, job, no_pod_is_left, path_of, pod_of, pods_of, types_of
from tests.support.waiting import eventually

QUICK = {"lease": 3, "fence": 0}
ONE_RUN = ["job.queued", "job.starting", "job.running", "job.succeeded"]


def waiting(reason):
    main = {"name": "main", "image": "x", "imageID": "", "ready": False, "restartCount": 0}
    return {"status": {"containerStatuses": [main | {"state": {"waiting": {"reason": reason}}}]}}


def test_a_pod_that_ends_with_no_worker_up_is_reported_truly(installation, cluster, tmp_path):
    cluster.add_node("gpu-1")
    worker = installation.start_worker(cluster, settings=QUICK)
    client, gate, other = installation.client, Gate(tmp_path / "gate"), Gate(tmp_path / "other")
    ends, erased = client.submit_many([job(gate.script), job(other.script)])
    for each in (ends, erased):
        installation.until(each, state="running")
    eventually(lambda: other.runs)
    assert worker.stop() == 0
    path = path_of(pod_of(cluster, ends))
    assert "deletionTimestamp" not in cluster.get(path)["metadata"]

    gate.open()
    eventually(lambda: cluster.get(path)["status"]["phase"] == "Succeeded")
    cluster.delete(path)  # as when its node is scaled away
    cluster.patch(path_of(pod_of(cluster, erased)), {"metadata": {"finalizers": None}})
    cluster.delete(path_of(pod_of(cluster, erased)), gracePeriodSeconds=0)
    installation.start_worker(cluster, settings=QUICK)

    assert client.wait(ends.id, 30).state == "succeeded"
    assert (types_of(client, ends), gate.runs) == (ONE_RUN, ["1"])
    again = installation.until(erased, state="running", attempt=2)
    assert again.attempts[0].reason == "PodLost"
    other.open()
    assert client.wait(erased.id, 30).state == "succeeded"
    assert other.runs == ["1", "2"]
    no_pod_is_left(cluster)


def test_a_standby_adopts_the_pods_of_a_killed_worker(installation, cluster, tmp_path):
    cluster.add_node("gpu-1", gpus=1)
    cluster.add_node("idle", gpu="Tesla-T4", agent=False)
    active = installation.start_worker(cluster, settings=QUICK)
    standby = installation.start_worker(cluster, settings=QUICK, ready=False)
    client, gate = installation.client, Gate(tmp_path / "gate")
    running, queued, starting = client.submit_many(
        [job(gate.script, "L4:1"), job("true", "L4:1"), job(gpus="T4:1")]
    )
    installation.until(running, state="running")
    pod = pod_of(cluster, starting)
    assert not standby.logged("serving")

    active.kill()
    eventually(lambda: standby.logged("serving"))
    assert client.status(queued.id).state == "queued"
    gate.open()
    assert [each["metadata"]["uid"] for each in pods_of(cluster, starting)] == [
        pod["metadata"]["uid"]
    ]
    cluster.patch(f"{path_of(pod)}/status", {"status": {"phase": "Succeeded"}})
    for each in client.wait_many([running.id, queued.id, starting.id], 30):
        assert (types_of(client, each), each.attempt) == (ONE_RUN, 1)
    assert gate.runs == ["1"]
    no_pod_is_left(cluster)


def test_a_job_is_run_again_when_its_pod_is_taken_but_not_for_ever(installation, cluster):
    cluster.add_node("gpu-1")
    installation.start_worker(cluster, settings=QUICK)
    sent = installation.client.submit(job())

    def evict(pod):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction"}
        cluster.create(
            f"{path_of(pod)}/eviction", eviction | {"metadata": {"name": pod["metadata"]["name"]}}
        )

    blows = [
        lambda pod: cluster.delete(path_of(pod)),
        evict,
        lambda pod: cluster.delete(path_of(pod), gracePeriodSeconds=0),
        lambda pod: cluster.delete(f"{NODES}/gpu-1"),
    ]
    for attempt, blow in enumerate(blows, 1):
        installation.until(sent, state="running", attempt=attempt)
        blow(pod_of(cluster, sent, attempt))
    failed = installation.until(sent, state="failed")
    assert [each.reason for each in failed.attempts] == [
        "PodLost",
        "Evicted",
        "PodLost",
        "NodeLost",
    ]
    no_pod_is_left(cluster)


def test_what_a_kubelet_reports_before_the_start(installation, cluster):
    cluster.add_node("idle", agent=False)
    installation.start_worker(cluster, settings={**QUICK, "kubernetes": {"start_grace": 3}})
    client = installation.client
    recovers, hopeless, evicted = client.submit_many([job(), job(), job()])
    paths = {each.id: path_of(pod_of(cluster, each)) for each in (recovers, hopeless, evicted)}

    for each in (recovers, hopeless):
        cluster.patch(f"{paths[each.id]}/status", waiting("ImagePullBackOff"))
    eventually(lambda: "ImagePullBackOff" in [e.reason for e in client.events(job=recovers.id)])
    running = {"phase": "Running", "containerStatuses": None}
    cluster.patch(f"{paths[recovers.id]}/status", {"status": running})
    gone = {"phase": "Failed", "reason": "Evicted", "message": "The node was low on memory"}
    cluster.patch(f"{paths[evicted.id]}/status", {"status": gone})

    assert installation.until(evicted, attempt=2).attempts[0].reason == "Evicted"
    eventually(lambda: "deletionTimestamp" in cluster.get(paths[hopeless.id])["metadata"])
    cluster.delete(paths[hopeless.id], gracePeriodSeconds=0)
    failed = client.wait(hopeless.id, 30)
    assert (failed.state, failed.reason, failed.attempt) == ("failed", "ImagePullBackOff", 1)
    assert "deletionTimestamp" not in cluster.get(paths[recovers.id])["metadata"]
    assert client.status(recovers.id).state == "running"


def test_a_pod_that_redis_does_not_know_is_reported_and_left(installation, cluster):
    labels = {"broker/install": installation.prefix, "broker/job": "f" * 24, "broker/attempt": "1"}
    spec = {"containers": [{"name": "main", "image": "x"}]}
    pod = cluster.add_pod_manifest({"metadata": {"name": "stray", "labels": labels}, "spec": spec})
    installation.start_worker(cluster)
    eventually(lambda: "UnknownPod" in [each.reason for each in installation.client.events()])
    assert "deletionTimestamp" not in cluster.get(path_of(pod))["metadata"]
