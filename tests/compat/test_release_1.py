"""The real release 1 beside this one, under release 1's Redis users and Kubernetes roles.

To add a story, take `site`. It starts `old_worker()` and `new_worker()`, runs release 1's command
line with `old(...)` and its Python with `old_python(...)`, and has this release's `client`.
"""

import json
from contextlib import closing
from textwrap import dedent

import pytest

from tests.compat.installs import run
from tests.support import versions
from tests.support.forking import BROKER
from tests.support.jobs import Gate, job, no_pod_is_left, types_of
from tests.support.shipped_redis import ShippedRedis
from tests.support.waiting import eventually
from tests.support.workers import Installation

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

ONE_RUN = ["job.queued", "job.starting", "job.running", "job.succeeded"]


class MixedSite(Installation):
    """An installation that release 1 set up."""

    def __init__(self, redis, release_1, folder):
        super().__init__(redis.url("client"), "broker", folder)
        self._redis = redis
        self._release_1 = release_1

    def old(self, *arguments, code=0, **options):
        done = self.run(*arguments, program=self._release_1.program, **options)
        assert done.returncode == code, done.stderr
        return done.stdout

    def old_python(self, script, **values):
        """Runs with a `client` and these values, and returns what it leaves in `answer`."""
        source = (
            "import json, sys; from broker import *; globals().update(json.loads(sys.argv[1]))\n"
            f"client, answer = Client(), None\n{dedent(script)}\nprint(json.dumps(answer))"
        )
        command = (self._release_1.python, "-c", source, json.dumps(values))
        return json.loads(run(*command, cwd=self.folder, **self.environment()))

    def old_worker(self, cluster, **options):
        return self._worker(self._release_1.program, cluster, **options)

    def new_worker(self, cluster, **options):
        return self._worker(BROKER, cluster, **options)

    def _worker(self, program, cluster, **options):
        account = self.folder / f"{cluster.name}.kubeconfig"
        if not account.exists():
            account.write_text(self.old("kubeconfig", clusters=[cluster]))
        variables = {"KUBECONFIG": str(account), "BROKER_REDIS_URL": self._redis.url("worker")}
        return self.start_worker(cluster, program=program, **variables, **options)


@pytest.fixture
def site(release_1, release_1_source, tmp_path):
    program = versions.fetch("redis-server", versions.NEWEST_REDIS)
    with (
        ShippedRedis(program, tmp_path / "redis", release_1_source / "deploy/redis") as redis,
        closing(MixedSite(redis, release_1, tmp_path)) as started,
    ):
        yield started


@pytest.fixture
def code(tmp_path):
    """A workdir whose script needs the secret variable TOKEN."""
    (folder := tmp_path / "code").mkdir()
    (folder / "main.sh").write_text('echo "token of ${#TOKEN}"; echo ${#TOKEN} > "$BROKER_RESULT"')
    return str(folder)


def test_the_old_client_works_with_the_new_worker(site, cluster, code):
    cluster.add_node("gpu-1", gpus=1)
    site.new_worker(cluster)
    site.old("secret", "create", "hf", "--kind", "env", "--inline", "TOKEN=12345678")
    train = job("sh main.sh", "L4:1", name="train", workdir=code, matrix={"N": [1, 2]})
    pipeline = [train, job("exit 3", name="evaluate", after=["train"])]
    site.old("submit", "-", "--group", "g", "--wait", stdin=json.dumps(pipeline), code=1)
    first, second, evaluate = map(json.loads, site.old("jobs", "--json").splitlines())
    assert (first["result"], second["result"], evaluate["exit_code"]) == (8, 8, 3)
    assert site.old("logs", first["id"]) == "token of 8\n"
    assert "after:" in site.old("status", evaluate["id"])

    site.old_python(
        """
        assert client.wait(client.retry(failed).id, 60).exit_code == 3
        long, waiting = client.submit_many([holder, holder])
        next(job for job in client.watch([long.id], 60) if job.state == "running")
        assert next(client.logs(long.id, follow=True)).text == "alive"
        assert client.reprioritize(waiting.id, 5).priority == 5
        assert client.status(waiting.id).obstacles
        assert [each.fit for each in client.fit({"run": "true"})] == ["now"]
        assert client.render(holder)[0].manifests[0]["kind"] == "Pod"
        assert [(each.model, each.total) for each in client.gpus()] == [("L4", 1)]
        assert all([client.nodes(), client.usage(), client.secrets(), client.contexts()[0].ready])
        client.drain_context("east")
        client.resume_context("east")
        client.cancel_many([waiting.id, long.id])
        assert {job.state for job in client.wait_many([waiting.id, long.id], 60)} == {"cancelled"}
        assert client.delete_secret("hf")[0].status == "deleted"
        events = list(client.consume("audit"))
        assert {"job.succeeded", "job.failed", "job.cancelled"} < {each.type for each in events}
        client.ack("audit", *events)
        """,
        failed=evaluate["id"],
        holder=job("echo alive; exec sleep 600", "L4:1"),
    )
    no_pod_is_left(cluster)


def test_the_new_worker_carries_on_from_the_old(site, cluster, code):
    cluster.add_node("gpu-1", gpus=1)
    cluster.add_node("slow", "NVIDIA-T4", gpus=1, agent=False)
    old = site.old_worker(cluster)
    running, unheard = Gate(site.folder / "running"), Gate(site.folder / "unheard")
    specs = {
        "succeeded": job("sh main.sh", workdir=code),
        "failed": job("echo last words; exit 3"),
        "rejected": job("true", "H100:8"),
        "cancelled": job("true", after=["failed"]),
        "running": job(f"echo alive; {running.script}", "L4:1"),
        "unheard": job(unheard.script),
        "starting": job("true", "T4:1"),
        "queued": job("sh main.sh", "L4:1", workdir=code),
        "dependent": job(
            "sh main.sh",
            workdir=code,
            after=["running"],
            secret_envs={"TOKEN": "123456789"},
            secrets=[],
        ),
        "retrying": job('[ "$BROKER_ATTEMPT" -gt 1 ]', retries=1),
    }
    specs = {name: spec | {"name": name, "key": name} for name, spec in specs.items()}
    submit = "answer = [job.id for job in client.submit_many(specs)]"
    site.old_python('client.create_secret("hf", {"TOKEN": "12345678"})')
    ids = dict(zip(specs, site.old_python(submit, specs=list(specs.values())), strict=True))
    client = site.client

    def states(*names):
        return [client.status(ids[name]).state for name in names]

    named = ["succeeded", "failed", "rejected", "cancelled", "running", "starting", "queued"]
    eventually(lambda: states(*named) == named and unheard.runs, 60)
    eventually(lambda: client.status(ids["retrying"]).attempts[0].outcome)
    eventually(lambda: not any(cluster.pods(f"broker/job={ids[name]}") for name in named[:2]))
    assert old.stop() == 0
    unheard.open()
    specs["submitted"] = specs["queued"] | {"name": "submitted", "key": "submitted"}
    [ids["submitted"]] = site.old_python(submit, specs=[specs["submitted"]])
    assert states("submitted") == ["submitted"]

    site.new_worker(cluster)
    resent = client.submit_many(specs.values())
    assert [(each.id, each.new) for each in resent] == [(each, False) for each in ids.values()]
    for name, text in {
        "succeeded": "token of 8",
        "failed": "last words",
        "running": "alive",
    }.items():
        assert [line.text for line in client.logs(ids[name])] == [text]
    client.cancel(ids["starting"])
    # No kubelet will confirm that the pod has gone.
    eventually(
        lambda: "deletionTimestamp" in cluster.pods(f"broker/job={ids['starting']}")[0]["metadata"]
    )
    cluster.delete("/api/v1/nodes/slow")
    running.open()

    ended = {each.name: each for each in client.wait_many(ids.values(), 120)}
    others = {name: name for name in ("failed", "rejected", "cancelled")} | {
        "starting": "cancelled"
    }
    assert {name: each.state for name, each in ended.items()} == dict.fromkeys(
        ids, "succeeded"
    ) | others
    assert [ended[name].result for name in ("queued", "submitted", "dependent")] == [8, 8, 9]
    assert (running.runs, unheard.runs, ended["retrying"].attempt) == (["1"], ["1"], 2)
    for each in ended.values():
        numbers = [event.seq for event in client.events(job=each.id)]
        assert numbers == list(range(1, len(numbers) + 1))
    again, dependent = client.retry_many([ids["failed"], ids["cancelled"]])
    assert client.status(dependent.id).spec["after"] == [again.id]


def test_both_workers_serve_side_by_side(site, cluster, second_cluster):
    for each in (cluster, second_cluster):
        each.add_node("gpu-1", gpus=2)
    old, new = site.old_worker(cluster), site.new_worker(second_cluster)
    old_standby = site.old_worker(second_cluster, ready=False)
    new_standby = site.new_worker(cluster, ready=False)
    eventually(lambda: old_standby.logged("standing by") and new_standby.logged("standing by"), 60)
    gate = Gate(site.folder / "gate")
    train = job(gate.script, "L4:1", name="train", matrix={"N": [1, 2, 3, 4]})
    pipeline = [train, job("true", after=["train"])]
    site.client.submit_many(pipeline)
    site.old("submit", "-", stdin=json.dumps(pipeline))
    eventually(lambda: len(gate.runs) == 4, 60)

    # Each release inherits running jobs from the other.
    assert (old.stop(), new.stop()) == (0, 0)
    eventually(lambda: old_standby.logged("serving") and new_standby.logged("serving"))
    gate.open()
    ended = site.client.wait_many([each.id for each in site.client.jobs()], 120)
    assert [types_of(site.client, each) for each in ended] == [ONE_RUN] * 10
    assert gate.runs == ["1"] * 8
    assert {each.context for each in ended} == {"east", "west"}
    assert site.old("jobs", "--json").count('"succeeded"') == 10
    assert old_standby.alive and new_standby.alive
    for each in (cluster, second_cluster):
        no_pod_is_left(each)


def test_a_job_with_a_new_kind_of_bucket_waits_for_a_new_worker(site, cluster):
    cluster.add_node("gpu-1", gpus=1, agent=False)
    client, plain = site.client, job("true", "L4:1")
    old = site.old_worker(cluster)
    waiting = client.submit(plain | {"file_mounts": {"/data": "r2://data"}})
    site.until(client.submit(plain), state="starting")
    assert client.status(waiting.id).state == "submitted"
    assert old.stop() == 0

    # The only GPU is taken, so the new worker can do no more than admit the job.
    new = site.new_worker(cluster)
    eventually(lambda: client.status(waiting.id).state == "queued", 60)
    assert new.stop() == 0
    cluster.add_node("gpu-2", gpus=2, agent=False)
    old = site.old_worker(cluster)
    site.until(client.submit(plain), state="starting")
    assert client.status(waiting.id).state == "queued"
    assert "r2://data" in site.old("status", waiting.id)
    assert old.stop() == 0

    new = site.new_worker(cluster)
    site.until(waiting, state="starting")
    assert new.stop() == 0
