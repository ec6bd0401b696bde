"""One job is held at each step from its command to its pod's release. Then the fault strikes."""

import itertools

import pytest

from broker.errors import NotFound
from broker.model.identity import keyed_id
from tests.support.checks import QUICK, Probe
from tests.support.jobs import no_pod_is_left, pod_of, pods_of, types_of
from tests.support.waiting import eventually
from workers.ledger.scripts import _source

# Long enough for a held create to be let go while its name is still taken.
FENCED = {"lease": 3, "fence": 4}
CREATE = "POST /api/v1/namespaces/default/pods "
ADMIT = _source("jobs_admit")[1]


def held(installation, proxy, name, *words, answer=False, quick=False):
    trap = proxy.trap(*words, name, answer=answer)
    probe = Probe(installation, name, quick=quick)
    trap.wait()
    return probe, trap


def test_a_worker_is_killed_at_each_step(installation, cluster, api, wire):
    cluster.add_node("gpu-1")
    worker = installation.start_worker(api, settings=FENCED, BROKER_REDIS_URL=wire.url)
    running = Probe(installation, "running")
    running.running()
    settled, _ = held(installation, api, "settled", "DELETE ", quick=True)
    deleted, _ = held(installation, api, "deleted", "PATCH ", quick=True)
    claimed, _ = held(installation, api, "claimed", CREATE)
    created, _ = held(installation, api, "created", CREATE, answer=True)
    delayed, late_create = held(installation, api, "delayed", CREATE, quick=True)
    admitted, _ = held(installation, wire, "admitted", ADMIT, answer=True)
    assert installation.client.status(admitted.id).state != "submitted"
    uid = pod_of(cluster, created)["metadata"]["uid"]

    worker.kill()
    installation.start_worker(cluster, settings=FENCED)

    installation.until(delayed, state="succeeded")
    late_create.release()
    assert eventually(lambda: late_create.status) == 409
    assert pod_of(cluster, created)["metadata"]["uid"] == uid
    for probe in (running, settled, deleted, claimed, created, delayed, admitted):
        probe.succeeds_once()
    no_pod_is_left(cluster)


def test_a_cancel_races_each_step(installation, cluster, api, wire):
    cluster.add_node("gpu-1")
    installation.start_worker(api, settings={"fence": 1}, BROKER_REDIS_URL=wire.url)
    client = installation.client
    settled, delete = held(installation, api, "settled", "DELETE ", quick=True)
    sending, slow_create = held(installation, api, "sending", CREATE)
    unsent, lost_create = held(installation, api, "unsent", CREATE)
    created, lost_answer = held(installation, api, "created", CREATE, answer=True)
    eventually(lambda: created.gate.runs)

    client.cancel_many([each.id for each in (settled, sending, unsent, created)])
    delete.release()
    slow_create.release()
    lost_create.drop()
    lost_answer.drop()

    settled.succeeds_once()
    created.ends("cancelled", runs=["1"])
    unsent.ends("cancelled", runs=[])
    installation.until(sending, state="cancelled")
    assert sending.gate.runs in ([], ["1"])

    with pytest.raises(NotFound):
        client.cancel(keyed_id("ada", "later", {}))
    later = Probe(installation, "later", key="later")
    assert later.id == keyed_id("ada", "later", {})
    later.succeeds_once()
    no_pod_is_left(cluster)


def test_jobs_are_cancelled_after_their_worker_died_at_each_step(installation, cluster, api, wire):
    cluster.add_node("gpu-1")
    worker = installation.start_worker(api, settings=FENCED, BROKER_REDIS_URL=wire.url)
    client = installation.client
    stopping = Probe(installation, "stopping")
    stopping.running()
    delete = api.trap("DELETE ", "stopping")
    client.cancel(stopping.id)
    delete.wait()
    created, _ = held(installation, api, "created", CREATE, answer=True)
    delayed, late_create = held(installation, api, "delayed", CREATE)
    taken, _ = held(installation, wire, "taken", ADMIT)
    eventually(lambda: created.gate.runs)

    worker.kill()
    eventually(lambda: not client.contexts()[0].ready)
    client.cancel_many([created.id, delayed.id, taken.id])
    installation.start_worker(cluster, settings=FENCED)

    installation.until(delayed, state="cancelled")
    [placeholder] = pods_of(cluster, delayed)
    assert "nodeName" not in placeholder["spec"]
    late_create.release()
    assert eventually(lambda: late_create.status) == 409
    no_pod_is_left(cluster)
    for probe, runs in ((stopping, ["1"]), (created, ["1"]), (delayed, []), (taken, [])):
        probe.ends("cancelled", runs=runs)
    assert "job.starting" not in types_of(client, taken)


def test_the_api_server_loses_answers_fails_and_forgets_its_history(installation, cluster, api):
    cluster.add_node("gpu-1")
    installation.start_worker(api, settings=QUICK)
    unanswered, answer = held(installation, api, "unanswered", CREATE, answer=True, quick=True)
    eventually(lambda: pod_of(cluster, unanswered)["status"]["phase"] == "Succeeded")
    answer.drop()
    unanswered.succeeds_once()
    no_pod_is_left(cluster)

    statuses = {
        m: itertools.cycle([500, 503, None, 502, None]) for m in ("POST", "DELETE", "PATCH")
    }
    api.failing = lambda r: next(statuses[r.method]) if r.method in statuses else None
    probes = [Probe(installation, f"job-{n}", quick=True) for n in range(3)]
    for probe in probes:
        probe.succeeds_once()
    no_pod_is_left(cluster)
    assert "CreateFailed" in [event.reason for event in installation.client.events()]

    gap = Probe(installation, "gap")
    gap.running()
    api.failing = lambda _: 503
    api.hang_up()
    installation.until(gap, stale=True)
    gap.gate.open()
    eventually(lambda: pod_of(cluster, gap)["status"]["phase"] == "Succeeded")
    compacted = set()

    def gone_once(request):
        watch = request.path, request.query.get("fieldSelector")
        if "watch" in request.query and watch not in compacted:
            compacted.add(watch)
            return 410
        return None

    api.failing = gone_once
    gap.succeeds_once()
    assert ("/api/v1/namespaces/default/pods", None) in compacted
    no_pod_is_left(cluster)
