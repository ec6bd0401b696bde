"""Workers that are paused, killed or broken."""

import signal

import redis

from tests.support.checks import QUICK, Probe
from tests.support.jobs import no_pod_is_left
from tests.support.waiting import eventually


def test_a_standby_replaces_a_paused_worker_which_later_replaces_it(installation, cluster, api):
    cluster.add_node("gpu-1")
    first = installation.start_worker(api, settings=QUICK)
    second = installation.start_worker(cluster, settings=QUICK, ready=False)
    eventually(lambda: second.logged("standing by"))
    running = Probe(installation, "running")
    running.running()
    create = api.trap("POST ", "/pods ", "overtaken")
    overtaken = Probe(installation, "overtaken", quick=True)
    create.wait()

    first.process.send_signal(signal.SIGSTOP)
    create.drop()  # so it wakes with a create to repeat
    overtaken.succeeds_once()
    eventually(lambda: len(cluster.pods("broker/job")) == 1)
    repeated = api.trap("POST ", "/pods ", "overtaken", answer=True)
    first.process.send_signal(signal.SIGCONT)
    eventually(lambda: first.logged("standing by"))
    assert first.logged("the lease was lost")
    assert not repeated.caught

    with redis.Redis.from_url(installation.redis_url) as server:
        second.kill()
        seconds, microseconds = server.time()
    after = Probe(installation, "after")
    placed_at = after.running().attempts[0].placed_at
    assert placed_at - (seconds + microseconds / 1e6) < QUICK["lease"] + 3
    for probe in (running, overtaken, after):
        probe.succeeds_once()
    no_pod_is_left(cluster)


def test_a_task_that_dies_takes_the_process_down(installation, cluster):
    cluster.add_node("gpu-1")
    hook = installation.folder / "hook"
    hook.mkdir()
    (hook / "sitecustomize.py").write_text(
        "from workers.attempts.runner import AttemptRunner\n"
        "AttemptRunner._follow = lambda *_: 1 / 0\n"
    )
    path = f"{hook}:{installation.environment().get('PYTHONPATH', '')}".rstrip(":")
    broken = installation.start_worker(cluster, settings={"lease": 600}, PYTHONPATH=path)
    probe = Probe(installation, "probe")

    assert broken.process.wait(30) != 0
    assert "ZeroDivisionError" in broken.log
    # Only a lease that was handed back lets this one start in time.
    installation.start_worker(cluster, settings=QUICK)
    probe.succeeds_once()
    no_pod_is_left(cluster)
