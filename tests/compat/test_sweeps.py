"""A sweep runs to its end across a restart of Redis, under the shipped users.

Between them, the runs cover both ends of the supported range of each part.
"""

import json
import os
import subprocess
import sys
from contextlib import closing

import pytest

from tests.compat.installs import clone, run
from tests.support import versions
from tests.support.clusters import Cluster
from tests.support.dashboard import dashboard
from tests.support.forking import BROKER
from tests.support.jobs import Gate, no_pod_is_left
from tests.support.shipped_redis import ShippedRedis
from tests.support.versions import fetch
from tests.support.waiting import eventually
from tests.support.workers import Installation
from workers.sandbox.control_plane import ControlPlane
from workers.sandbox.folders import private_folder
from workers.sandbox.node_agent import NodeAgent

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def sweep(folder, cluster, redis_package, *, client, worker, has_dashboard=True):
    """One job ends before the restart, two run through it, and three wait through it."""
    cluster.add_node("gpu-1", gpus=2)
    gate = Gate(folder / "gate")
    (folder / "code").mkdir()
    (folder / "code/train.sh").write_text(
        f'echo "rate $N"; [ $N = 1 ] || {{ {gate.script}; }}; echo $N > "$BROKER_RESULT"'
    )
    job = {"workdir": str(folder / "code"), "run": "sh train.sh", "group": "sweep"}
    job |= {"resources": {"accelerators": "L4:1"}, "matrix": {"N": [1, 2, 3, 4, 5, 6]}}
    with (
        ShippedRedis(fetch("redis-server", redis_package), folder / "redis") as redis,
        closing(Installation(redis.url("client"), "broker", folder)) as site,
    ):

        def broker(*arguments, stdin=None):
            done = site.run(*arguments, stdin=stdin, program=client)
            assert done.returncode == 0, done.stderr
            return done.stdout

        def rows(*arguments):
            return [json.loads(line) for line in broker(*arguments, "--json").splitlines()]

        site.start_worker(cluster, program=worker, BROKER_REDIS_URL=redis.url("worker"))
        broker("submit", "-", stdin=json.dumps(job))
        eventually(lambda: len(gate.runs) == 2, 60)
        eventually(lambda: len(list(site.client.jobs(state="running"))) == 2)
        before = rows("jobs", "--group", "sweep")
        assert [each["state"] for each in before] == ["succeeded"] + ["running"] * 2 + [
            "queued"
        ] * 3
        assert broker("logs", before[1]["id"]) == "rate 2\n"

        command = [*client, "submit", "--wait", "--timeout", "120", "--gpus", "L4:1", "--", "true"]
        with subprocess.Popen(command, env=site.environment(), stdin=subprocess.DEVNULL) as waiter:
            eventually(lambda: len(list(site.client.jobs(state="queued"))) == 4)
            redis.restart()
            gate.open()
        assert waiter.returncode == 0

        ended = rows("wait", "--group", "sweep", "--timeout", "120")
        assert sorted((each["result"], each["attempt"]) for each in ended) == [
            (n, 1) for n in range(1, 7)
        ]
        assert gate.runs == ["1"] * 5
        events = rows("events", "--consumer-group", "audit")
        assert sum(each["type"] == "job.succeeded" for each in events) == 7
        assert broker("logs", before[0]["id"]) == "rate 1\n"
        if has_dashboard:
            monitor = site.environment(BROKER_REDIS_URL=redis.url("monitor"))
            with dashboard(monitor, folder, client) as page:
                assert len(page.json("api/jobs")["jobs"]) == 7
        no_pod_is_left(cluster)


def test_pip_install_of_a_fresh_clone_with_the_oldest_redis(cluster, tmp_path):
    source, venv = clone("HEAD", tmp_path / "clone"), tmp_path / "venv"
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/pip", "install", ".", cwd=source)
    client = (str(venv / "bin/broker"),)
    sweep(
        tmp_path, cluster, versions.OLDEST_REDIS, client=client, worker=BROKER, has_dashboard=False
    )


def test_the_lowest_libraries_with_the_newest_redis(lowest, cluster, tmp_path):
    sweep(tmp_path, cluster, versions.NEWEST_REDIS, client=lowest.program, worker=lowest.program)


def test_the_newest_python_with_valkey_and_the_oldest_kubernetes(
    newest_client, newest_worker, tmp_path, monkeypatch
):
    servers = fetch("kube-apiserver", versions.OLDEST_KUBERNETES).parent
    monkeypatch.setenv("PATH", str(servers), prepend=os.pathsep)
    with private_folder() as own, ControlPlane("old", own) as plane, NodeAgent(plane) as agent:
        cluster = Cluster(plane, agent)
        assert f" 1.{cluster.get('/version')['minor']}." in versions.OLDEST_KUBERNETES
        programs = {"client": newest_client.program, "worker": newest_worker.program}
        sweep(tmp_path, cluster, versions.VALKEY, **programs)
