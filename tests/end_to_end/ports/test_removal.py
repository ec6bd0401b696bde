"""A worker dies at each step of the objects' life. This control plane has no garbage collector."""

from base64 import b64decode

from tests.support.jobs import Gate, no_pod_is_left, path_of, pod_of, pods_of
from tests.support.owned_objects import INGRESSES, SECRETS, SERVICES, nothing_is_left, objects_of
from tests.support.waiting import eventually

SETTINGS = {"lease": 2, "fence": 4, "kubernetes": {"ports": "ingress"}}


def test_a_worker_is_killed_at_each_step(installation, cluster, second_cluster, api, tmp_path):
    # Only to take the requeue, while east has no worker.
    installation.start_worker(second_cluster, ready=False)
    worker = installation.start_worker(api, settings=SETTINGS)
    client, gate = installation.client, Gate(tmp_path / "gate")

    def held(words, *, answer=False, run="true", **fields):
        trap = api.trap(words, answer=answer)
        sent = client.submit({"run": run, "resources": {"ports": 80}, **fields})
        trap.wait()
        return sent, trap

    settled, _ = held(f"DELETE {SERVICES}")
    vanished, _ = held(f"PUT {SERVICES}", run=gate.script, infra_retries=0)
    installation.until(vanished, state="running")
    delayed, late_create = held(f"POST {SERVICES}")
    half_made, _ = held(f"POST {INGRESSES}")
    cancelled, _ = held(f"POST {INGRESSES}", answer=True)
    requeued, _ = held(f"POST {INGRESSES}", answer=True)
    keyed, _ = held(f"POST {SECRETS}", answer=True, run=gate.script, ssh=True, num_nodes=2)
    [key] = objects_of(cluster, SECRETS)

    worker.kill()
    path = path_of(pod_of(cluster, vanished))
    cluster.patch(path, {"metadata": {"finalizers": None}})
    cluster.delete(path, gracePeriodSeconds=0)
    installation.until(requeued, stale=True)
    client.cancel(cancelled.id)
    client.requeue_many([requeued.id])
    # The mode has changed too, so only the record says what there is to remove.
    installation.start_worker(api, settings=SETTINGS | {"kubernetes": {"ports": "loadbalancer"}})

    installation.until(delayed, state="succeeded")
    eventually(lambda: not objects_of(cluster, SERVICES, delayed))
    late_create.release()
    assert eventually(lambda: late_create.status) == 201

    installation.until(keyed, state="running")
    assert [each["data"] for each in objects_of(cluster, SECRETS)] == [key["data"]]
    eventually(lambda: "ownerReferences" in objects_of(cluster, SECRETS)[0]["metadata"])
    private = b64decode(key["data"]["key"]).decode().splitlines()[3]
    seen = f"{pods_of(cluster, keyed)}{client.status(keyed.id)}{worker.log}"
    assert private not in seen
    assert key["data"]["key"] not in seen
    gate.open()

    for job in (settled, half_made, requeued, keyed):
        installation.until(job, state="succeeded")
    assert installation.until(vanished, state="failed").reason == "PodLost"
    installation.until(cancelled, state="cancelled")
    nothing_is_left(installation, cluster)
    no_pod_is_left(cluster)
