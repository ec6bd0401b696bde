"""`broker worker --processes`."""

import os
import signal
from pathlib import Path

from tests.support.waiting import eventually


def children_of(worker):
    pid = worker.process.pid
    return [int(each) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def test_contexts_in_processes_of_their_own_live_and_die_together(
    installation, cluster, second_cluster
):
    cluster.add_node("a")
    second_cluster.add_node("b")
    client, both = installation.client, (cluster, second_cluster)

    def start():
        return installation.start_worker(*both, arguments=["--processes", "4"])

    worker = start()
    assert len(children_of(worker)) == 2
    jobs = client.submit_many(
        {"run": "true", "resources": {"infra": f"k8s/{c.name}"}} for c in both
    )
    ended = client.wait_many([job.id for job in jobs], 60)
    assert [(job.state, job.context) for job in ended] == [("succeeded", c.name) for c in both]
    assert worker.stop() == 0

    worker = start()
    worker.kill()
    eventually(lambda: len(worker.logged("stopped")) == 2)

    worker = start()
    os.kill(children_of(worker)[0], signal.SIGKILL)
    assert worker.process.wait(30) == 1
