"""A node that reboots under its jobs."""

from tests.support.jobs import job, no_pod_is_left
from tests.support.waiting import eventually
from workers.sandbox.nodes import rebooting

FIRST_TIME_ONLY = '[ "$BROKER_ATTEMPT" != 1 ] || sleep 600'


def test_jobs_are_tried_again_and_not_blamed(installation, cluster):
    cluster.add_node("a")
    installation.start_worker(cluster, settings={"fence": 0})
    client = installation.client
    sent = client.submit_many([job(FIRST_TIME_ONLY), job(FIRST_TIME_ONLY, num_nodes=2)])
    for each in sent:
        installation.until(each, state="running")
    with rebooting(cluster.plane.rest, "a"):
        eventually(lambda: any(e.reason == "NodeNotReady" for e in client.events(job=sent[0].id)))
        assert {client.status(each.id).state for each in sent} == {"running"}
    for each in sent:
        first, _ = installation.until(each, state="succeeded").attempts
        assert (first.outcome, first.reason, first.exit_code) == (
            "interrupted",
            "NodeRebooted",
            255,
        )
    no_pod_is_left(cluster)
