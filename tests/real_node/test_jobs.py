"""Jobs in real containers."""

from tests.support.jobs import no_pod_is_left, path_of, pod_of
from tests.support.real_jobs import job, start
from tests.support.waiting import eventually

SAVER = """python3 -c '
import os, signal, sys, time
def save(*_):
    time.sleep(1)
    open(os.environ["BROKER_RESULT"], "w").write("saved")
    sys.exit(0)
signal.signal(signal.SIGTERM, save)
print("ready", flush=True)
time.sleep(300)
'
echo went on > "$BROKER_RESULT"
"""


def test_how_containers_end(installation, real_node):
    client = start(installation, real_node)
    client.create_secret("hf", {"TOKEN": "a$(B)$$"})
    report = """echo "[\\"$TOKEN\\", \\"$TEXT\\"]" > "$BROKER_RESULT" """
    sent = client.submit_many(
        [
            job(report) | {"envs": {"TEXT": "$(TOKEN) $$ 🚀"}},
            job("exit 3"),
            job("""python3 -c 'b"x" * 500_000_000'""", memory="50Mi"),
            job("true", image_id="docker:localhost/absent:test"),
        ]
    )
    fine, three, greedy, imageless = client.wait_many([each.id for each in sent], 120)

    assert (fine.state, fine.result) == ("succeeded", ["a$(B)$$", "$(TOKEN) $$ 🚀"])
    assert (three.state, three.reason, three.exit_code) == ("failed", "Error", 3)
    assert (greedy.state, greedy.reason, greedy.exit_code) == ("failed", "OOMKilled", 137)
    assert imageless.state == "failed"
    assert imageless.reason in ("ErrImagePull", "ImagePullBackOff")
    warning = next(e for e in client.events(job=imageless.id) if "Image" in (e.reason or ""))
    assert warning.type == "job.progress"
    assert imageless.ended_at - warning.time > 2.5
    no_pod_is_left(real_node)


def test_a_cancelled_job_has_time_to_save(installation, real_node):
    client = start(installation, real_node)
    sent = client.submit(job(SAVER))
    installation.until(sent, state="running")
    path = path_of(pod_of(real_node, sent))
    eventually(lambda: real_node.get(f"{path}/log") == "ready\n")
    # A finalizer of the test's own keeps the pod's last status to be read.
    real_node.patch(path, {"metadata": {"finalizers": ["broker/outcome", "test/keep"]}})
    client.cancel(sent.id)

    assert client.wait(sent.id, 60).state == "cancelled"
    ended = real_node.get(path)["status"]["containerStatuses"][0]["state"]["terminated"]
    real_node.patch(path, {"metadata": {"finalizers": None}})
    # The white space after the result is the peak memory.
    assert (ended["exitCode"], ended["message"].rstrip()) == (143, "saved")
    no_pod_is_left(real_node)
