"""Draining a context, giving up on a silent one, and removing finalizers."""

from tests.support.checks import QUICK, Probe, events_of, is_refused, succeeds
from tests.support.jobs import no_pod_is_left, path_of, pod_of, pods_of
from tests.support.waiting import eventually


def test_drain_and_resume(installation, cluster, second_cluster):
    cluster.add_node("east-1")
    installation.start_worker(cluster, second_cluster, settings=QUICK)
    run, client = installation.run, installation.client
    moved, once = (
        Probe(installation, "moved", gpus="L4:1"),
        Probe(installation, "once", gpus="L4:1", infra_retries=0),
    )
    assert [each.running().context for each in (moved, once)] == ["east", "east"]

    is_refused(run("contexts", "drain", "eats"), "east")
    succeeds(run("contexts", "drain", "east"))
    assert {each.name: each.drained for each in client.contexts()} == {"east": True, "west": False}
    kept = Probe(installation, "kept", infra="k8s/east")
    second_cluster.add_node("west-1")
    [obstacle] = eventually(lambda: client.status(kept.id).obstacles)
    assert "drain" in obstacle.message
    assert client.status(moved.id).state == "running"

    succeeds(run("contexts", "drain", "east", "--requeue"))
    again = moved.running(attempt=2)
    assert (again.context, again.attempts[0].reason) == ("west", "Drained")
    once.succeeds_once()
    no_pod_is_left(cluster)
    assert client.status(kept.id).state == "queued"

    succeeds(run("contexts", "resume", "east"))
    kept.succeeds_once()
    assert [len(events_of(installation, f"context.{e}")) for e in ("drained", "resumed")] == [1, 1]


def test_a_silent_context_is_given_up_and_comes_back(installation, cluster, second_cluster):
    cluster.add_node("east-1")
    east = installation.start_worker(cluster, settings=QUICK)
    run, client = installation.run, installation.client
    given_up, awaited = Probe(installation, "given-up"), Probe(installation, "awaited")
    given_up.running()
    awaited.running()
    second_cluster.add_node("west-1")
    installation.start_worker(second_cluster, settings=QUICK)
    is_refused(run("requeue", given_up.id), "stale")
    is_refused(run("contexts", "forget", "east"), "A worker is serving")

    east.kill()
    installation.until(given_up, stale=True)
    is_refused(run("contexts", "forget", "east"), "active jobs")
    succeeds(run("requeue", given_up.id[:10]))
    again = given_up.running(attempt=2)
    assert (again.context, again.attempts[0].reason) == ("west", "Requeued")
    assert pod_of(cluster, given_up)["status"]["phase"] == "Running"

    east = installation.start_worker(cluster, settings=QUICK)
    eventually(lambda: not pods_of(cluster, given_up))
    assert installation.until(awaited, stale=False).attempt == 1
    given_up.gate.open()
    given_up.ends("succeeded", runs=["1", "2"])

    east.stop()
    hopeless = Probe(installation, "hopeless", gpus="H100:8")
    succeeds(run("requeue", "--context", "east", "--owner", "ada"))
    assert awaited.running(attempt=2).context == "west"
    assert client.status(hopeless.id).state == "queued"
    succeeds(run("contexts", "forget", "east"))
    assert [each.name for each in client.contexts()] == ["west"]
    hopeless.ends("rejected", runs=[])


def test_finalizers_are_lifted_with_no_worker_and_no_redis(installation, cluster):
    cluster.add_node("gpu-1")
    worker = installation.start_worker(cluster, settings=QUICK)
    deleted, running = Probe(installation, "deleted"), Probe(installation, "running")
    deleted.running()
    running.running()
    worker.stop()
    cluster.delete(path_of(pod_of(cluster, deleted)), gracePeriodSeconds=0)

    def lift(*options, **more):
        nowhere = f"unix://{installation.folder}/no-redis"
        return succeeds(
            installation.run(
                "lift-finalizers", *options, clusters=[cluster], BROKER_REDIS_URL=nowhere, **more
            )
        )

    assert "removed the finalizer from 0 pods" in lift(BROKER_PREFIX="another").stderr
    assert "would remove the finalizer from 2 pods" in lift("--dry-run").stderr
    assert pods_of(cluster, deleted)
    assert "removed the finalizer from 2 pods" in lift().stderr
    [left] = cluster.pods("broker/job")
    assert left["metadata"]["labels"]["broker/job"] == running.id
    assert not {"finalizers", "deletionTimestamp"} & left["metadata"].keys()
