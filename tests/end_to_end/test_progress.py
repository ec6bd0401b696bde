"""What Kubernetes says on the way becomes `job.progress`."""

from tests.support.waiting import eventually
from workers.outcomes.progress import ProgressLimiter


def test_a_kubelets_events_reach_the_job_without_a_flood(installation, cluster):
    cluster.add_node("quiet", agent=False)
    installation.start_worker(cluster, settings={"kubernetes": {"start_grace": 2}})
    resources = {"labels": {"team": "vision"}, "disk_size": 10}
    job = installation.client.submit({"run": "true", "resources": resources})
    installation.until(job, reason="Scheduled")
    [pod] = cluster.pods()
    assert pod["metadata"]["labels"]["team"] == "vision"
    assert pod["spec"]["containers"][0]["resources"]["requests"]["ephemeral-storage"] == "10G"

    def say(reason, message, kind="Normal"):
        about = {"kind": "Pod", "namespace": "default", "name": pod["metadata"]["name"]}
        event = {"involvedObject": about, "reason": reason, "message": message, "type": kind}
        cluster.create(
            "/api/v1/namespaces/default/events", event | {"metadata": {"generateName": "e"}}
        )

    for layer in range(20):
        say("Pulling", f"layer {layer}")
    say("FailedMount", 'secret "absent" not found', "Warning")
    installation.until(job, reason="FailedMount")

    # It is given up after start_grace. This node has no kubelet, so the test has the last word.
    eventually(lambda: "deletionTimestamp" in cluster.pods()[0]["metadata"])
    cluster.delete(
        f"/api/v1/namespaces/default/pods/{pod['metadata']['name']}", gracePeriodSeconds=0
    )
    ended = installation.until(job, state="failed", reason="FailedMount")
    told = [event.reason for event in ended.timeline if event.type == "job.progress"]
    assert told == ["Scheduled", "Pulling", "Pulling", "Pulling", "FailedMount"]


def test_an_attempt_has_at_most_twenty_remarks():
    narration = ProgressLimiter()
    for number in range(100):
        narration.add(f"Reason{number}", "text")
        narration.add(f"Reason{number}", "text")
    assert narration.take() == [(f"Reason{number}", "text") for number in range(20)]
    assert narration.take() == []
