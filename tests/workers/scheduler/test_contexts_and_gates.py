"""A job's order of preference across contexts, and pods that wait at a scheduling gate."""

from collections import Counter

from tests.support.jobs import job
from tests.support.waiting import eventually


def test_the_more_wanted_model_is_used_up_first_in_whichever_context(
    installation, cluster, second_cluster
):
    cluster.add_node("l4", gpus=8)
    second_cluster.add_node("h100", gpu="NVIDIA-H100-80GB-HBM3", gpus=8)
    installation.start_worker(cluster, second_cluster)
    client, either = installation.client, job(gpus=["H100:1", "L4:1"])
    one_by_one = [installation.until(client.submit(either), state="running") for _ in range(6)]
    assert {each.context for each in one_by_one} == {"west"}
    at_once = [installation.until(j, state="running") for j in client.submit_many([either] * 4)]
    assert Counter(each.context for each in at_once) == {"west": 2, "east": 2}


def test_gated_and_stuck_pods_of_one_owner_keep_no_other_job_waiting(installation, cluster):
    cluster.add_node("l4", cpus=64)
    limits = {"max_pending": 2, "max_gated": 5, "autoscaler": "generic"}
    gate = {"spec": {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}}
    installation.start_worker(cluster, settings={"kubernetes": limits})
    queued = {"kubernetes": {"kueue": {"local_queue_name": "team"}, "pod_config": gate}}
    ada, bob, eve = (installation.client_of(name) for name in ("ada", "bob", "eve"))

    def reasons(client, jobs):
        return Counter(client.status(each.id).reason for each in jobs)

    gated = ada.submit_many([job(config=queued)] * 7)
    eventually(lambda: reasons(ada, gated) == {"SchedulingGated": 5, "TooManyPending": 2})
    stuck = bob.submit_many([job(gpus="H100")] * 3)
    eventually(lambda: reasons(bob, stuck) == {"Unschedulable": 2, "TooManyPending": 1})
    installation.until(eve.submit(job(gpus="A100")), state="starting")
