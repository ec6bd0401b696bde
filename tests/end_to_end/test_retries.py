"""Retries and timeouts."""

from broker import JobSpec
from tests.support.jobs import Gate, no_pod_is_left, path_of, pod_of
from tests.support.waiting import eventually
from workers.outcomes.next_state import next_state
from workers.outcomes.outcome import Outcome


def test_failures_and_interruptions_are_counted_apart(installation, cluster):
    cluster.add_node("a")
    installation.start_worker(cluster)
    client = installation.client
    hopeless, second_time, recovering, mixed, once = client.submit_many(
        [
            {"run": "exit 3", "retries": 2},
            {"run": '[ "$BROKER_ATTEMPT" = 2 ]', "retries": 5},
            {"run": '[ "$BROKER_ATTEMPT" = 3 ] && exit 1; exit 75', "recover_on_exit_codes": [75]},
            {
                "run": '[ "$BROKER_ATTEMPT" = 1 ] && sleep 600; exit 4',
                "retries": 1,
                "infra_retries": 1,
            },
            {"run": "sleep 600", "retries": 5, "infra_retries": 0},
        ]
    )
    for job in (mixed, once):
        installation.until(job, state="running")
        cluster.delete(path_of(pod_of(cluster, job)))

    def story(job):
        client.wait(job.id, 60)
        details = client.status(job.id)
        return details.state, [each.outcome for each in details.attempts]

    assert story(hopeless) == ("failed", ["failed"] * 3)
    assert story(second_time) == ("succeeded", ["failed", "succeeded"])
    assert story(recovering) == ("failed", ["failed"] * 3)
    assert story(mixed) == ("failed", ["interrupted", "failed", "failed"])
    assert story(once) == ("failed", ["interrupted"])
    first, second, third = client.status(hopeless.id).attempts
    assert second.placed_at - first.ended_at >= 1
    assert third.placed_at - second.ended_at >= 2
    no_pod_is_left(cluster)


def test_timeouts_outlive_the_worker(installation, cluster):
    cluster.add_node("a", gpus=1)
    worker = installation.start_worker(cluster)
    client, gpu = installation.client, {"resources": {"accelerators": "L4:1"}}
    slow = client.submit({"run": "sleep 600", "timeout": "6s", **gpu})
    installation.until(slow, state="running")
    impatient = client.submit({"run": "true", "queue_timeout": 3, **gpu})
    patient = client.submit({"run": "true", "queue_timeout": "1h", **gpu})
    installation.until(patient, state="queued")
    assert worker.stop() == 0

    installation.start_worker(cluster)
    overdue, expired, fine = client.wait_many([slow.id, impatient.id, patient.id], 60)
    assert (overdue.state, overdue.reason) == ("failed", "DeadlineExceeded")
    assert overdue.ended_at - overdue.started_at >= 6
    assert (expired.state, expired.reason, expired.attempt) == ("failed", "QueueTimeout", 0)
    assert fine.state == "succeeded"


def test_the_pause_doubles_up_to_five_minutes_and_a_refusal_is_final():
    spec, failure = JobSpec(retries=100), Outcome("failed", "Error", exit_code=1)
    delays = [next_state(failure, spec, {"failures": n}).delay for n in (0, 1, 2, 99)]
    assert delays == [1, 2, 4, 300]
    assert next_state(Outcome("failed", "PodRefused"), spec, {}).state == "failed"


def test_a_successor_knows_why_a_pod_was_deleted(installation, cluster, tmp_path):
    cluster.add_node("a")
    worker = installation.start_worker(cluster)
    gate = Gate(tmp_path / "gate")
    job = installation.client.submit({"run": f"trap '' TERM; {gate.script}", "timeout": 1})
    eventually(lambda: "deletionTimestamp" in pod_of(cluster, job)["metadata"])
    assert worker.stop() == 0
    gate.open()
    eventually(lambda: pod_of(cluster, job)["status"]["phase"] == "Failed")

    installation.start_worker(cluster)
    ended = installation.client.wait(job.id, 60)
    assert (ended.state, ended.reason, gate.runs) == ("failed", "DeadlineExceeded", ["1"])
