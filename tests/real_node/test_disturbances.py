"""Programs that are told to stop, save their work and exit with 0, under a real kubelet."""

from tests.support.clusters import NODES, PODS
from tests.support.jobs import path_of, pod_of, pods_of
from tests.support.waiting import eventually

SAVER = """
import os, signal, sys, time
if os.environ["BROKER_ATTEMPT"] == "1":
    for each in (signal.SIGTERM, signal.SIGALRM):
        signal.signal(each, lambda *_: sys.exit(0))
    %s
    print("ready", flush=True)
    time.sleep(300)
"""
# If a program exits at once, the kubelet may fail its pod without ever giving the exit code.
SLOWLY = "signal.signal(signal.SIGTERM, lambda *_: (time.sleep(2), sys.exit(0)))"
SMALL = {"cpus": 0.1, "memory": "100Mi"}


def ready_saver(installation, real_node, more=""):
    sent = installation.client.submit(
        {"command": ["python3", "-c", SAVER % more], "resources": SMALL}
    )
    installation.until(sent, state="running")
    path = path_of(pod_of(real_node, sent))
    eventually(lambda: real_node.get(f"{path}/log", container="main") == "ready\n")
    return sent, path


def test_a_command_that_was_stopped_is_tried_again(installation, real_node):
    settings = {"default_image": real_node.image, "fence": 0}
    worker = installation.start_worker(real_node, settings=settings)
    deleted, path = ready_saver(installation, real_node)
    finished, finished_path = ready_saver(installation, real_node, "signal.alarm(4)")
    worker.stop()
    eventually(lambda: real_node.get(finished_path)["status"]["phase"] == "Succeeded")
    real_node.delete(finished_path)
    real_node.delete(path)
    eventually(lambda: real_node.get(path)["metadata"]["deletionGracePeriodSeconds"] == 0)
    installation.start_worker(real_node, settings=settings)
    first, _ = installation.until(deleted, state="succeeded").attempts
    assert (first.outcome, first.reason, first.exit_code) == ("interrupted", "PodLost", 0)
    assert installation.until(finished, state="succeeded").attempt == 1

    # The kubelet itself stops pods to admit a critical one.
    evicted, _ = ready_saver(installation, real_node, SLOWLY)
    cpus = real_node.get(f"{NODES}/{real_node.node}")["status"]["allocatable"]["cpu"]
    main = {"name": "main", "image": real_node.image, "command": ["true"]}
    spec = {"nodeName": real_node.node, "priorityClassName": "system-node-critical"}
    spec |= {
        "restartPolicy": "Never",
        "containers": [main | {"resources": {"requests": {"cpu": cpus}}}],
    }
    real_node.create(PODS, {"metadata": {"name": "critical"}, "spec": spec})
    eventually(lambda: installation.client.status(evicted.id).attempts[0].outcome)
    # Deleted any sooner, it would keep its CPUs in the kubelet, which would refuse the retry.
    eventually(lambda: real_node.get(f"{PODS}/critical")["status"]["phase"] == "Succeeded", 90)
    real_node.delete(f"{PODS}/critical")
    installation.client.wait(evicted.id, 120)
    first = installation.until(evicted, state="succeeded").attempts[0]
    assert (first.outcome, first.exit_code) == ("interrupted", 0)
    eventually(lambda: not pods_of(real_node, evicted))
