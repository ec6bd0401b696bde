import os
import re
import signal
import time
from pathlib import Path

import yaml

from tests.support.checkout import ROOT
from tests.support.metrics import Port, scrape
from tests.support.waiting import eventually
from workers.kube.transport import RequestCounts

RULES = ROOT / "deploy/prometheus/alerts.yaml"
CASES = Path(__file__).with_name("alert-cases.yaml")
MANUAL = ROOT / "docs/operate/monitoring.md"


def families(names):
    return {re.sub("_(bucket|sum|count)$", "", name) for name in names}


def assert_served(text, samples):
    """Each metric that the text names, and each value that it selects by."""
    for name, selector in re.findall(r"\b(broker_[a-z_]*[a-z])\b(?:\{(.*?)\})?", text):
        own = [each.labels for each in samples if name in (each.name, *families([each.name]))]
        assert own, name
        for label, values in re.findall(r'(\w+)[=!~]+"(.*?)"', selector):
            if label not in ("instance", "context"):
                assert set(values.split("|")) <= {each.get(label) for each in own}, (name, label)


def test_what_a_worker_and_its_standby_serve(installation, cluster, promtool):
    cluster.add_node("node-1", gpus=4)
    cluster.add_node("node-2", gpus=2)
    cluster.patch("/api/v1/nodes/node-2", {"spec": {"unschedulable": True}})
    settings = {"teams": {"vision": {"members": ["ada"], "guaranteed": {"L4": 1}}}}
    first = Port.of_new_worker(installation, cluster, settings=settings)
    second = Port.of_new_worker(installation, cluster, settings=settings, ready=False)
    assert first.address.startswith("127.0.0.1:")
    assert first.get("/readyz") == (200, "ok\neast: active\n")
    client = installation.client
    three = {"run": "sleep 600", "resources": {"accelerators": "L4:3"}}
    running, _, *brief = client.submit_many(
        [three, three, {"run": "true"}, {"run": "exit 3"}, {"resources": {"accelerators": "L4:64"}}]
    )
    client.wait_many([job.id for job in brief], 30)
    installation.until(running, state="running")
    eventually(lambda: second.get("/readyz") == (200, "ok\neast: standby\n"))
    eventually(lambda: first.value("broker_gpus", state="used") == 3)

    def assert_counts(port):
        gpus = {s.labels["state"]: s.value for s in port.samples() if s.name == "broker_gpus"}
        assert gpus == {"free": 1, "used": 3, "unavailable": 2, "unknown": 0}
        assert port.value("broker_team_borrowed_gpus", team="vision", model="L4") == 2
        assert port.value("broker_jobs", state="queued") == 1
        assert port.value("broker_jobs", state="running") == 1
        assert port.value("broker_jobs_ended_total") == 3
        assert port.value("broker_jobs_ended_total", state="rejected", reason="NeverFits") == 1
        assert port.value("broker_attempts_ended_total", outcome="failed", reason="Error") == 1
        assert port.value("broker_wait_seconds_count") == 3
        assert port.value("broker_launch_seconds_count") == 3

    for port in (first, second):
        assert_counts(port)
        assert 0 < port.value("broker_queue_age_seconds") < 180
        assert 0 < port.value("broker_worker_watch_age_seconds", watch="nodes") < 60
    assert first.value("broker_worker_api_requests_total") > 3
    promtool("check", "metrics", stdin=first.get("/metrics")[1])
    samples = first.samples()
    for file in (RULES, CASES, MANUAL):
        assert_served(file.read_text(), samples)
    listed = re.findall(r"^\| `(broker_\w+)` \|", MANUAL.read_text(), re.MULTILINE)
    assert set(listed) == families(each.name for each in samples)

    os.kill(second.worker.process.pid, signal.SIGSTOP)
    time.sleep(1.1)
    os.kill(second.worker.process.pid, signal.SIGCONT)
    eventually(lambda: second.value("broker_worker_loop_lag_seconds", context="east") > 1)
    assert second.get("/healthz")[0] == 200
    assert second.value("broker_worker_loop_lag_seconds") > 1, "a read has reset it"

    assert first.worker.stop() == 0
    eventually(lambda: second.get("/readyz") == (200, "ok\neast: active\n"))
    eventually(lambda: second.value("broker_context_ready"))
    assert_counts(second)


def test_every_alert_is_valid_tested_and_documented(promtool):
    promtool("check", "rules", RULES)
    promtool("test", "rules", CASES)
    alerts = {rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]}
    for file in (CASES, MANUAL):
        assert set(re.findall(r"\bBroker[A-Z]\w+", file.read_text())) == alerts


async def test_no_word_from_kubernetes_adds_a_series_or_fills_redis(backend):
    east = await backend.context()
    before = await scrape(backend)
    await backend.queued(*[{}] * 520)
    for n, job in enumerate(await east.claim(520)):
        await east.end(job, "failed", reason=f"Odd word {n}")
    after = await scrape(backend)
    assert after.keys() == before.keys()
    assert after["broker_jobs_ended_total", "failed", "Other"] == 520
    assert after["broker_attempts_ended_total", "east", "failed", "Other"] == 520
    assert await backend.redis.hlen(f"{backend.prefix}:tallies") == 501


async def test_backlog_and_a_wait_that_starts_again_with_each_attempt(backend):
    east = await backend.context()
    job = await backend.ada.submit({})
    assert (await scrape(backend))["broker_command_backlog",] == 1
    await backend.drain()
    plan = await backend.redis.hget(backend.keys.job(job.id), "plan")
    earlier = re.sub(r'(?<="queued_at":)\d+', lambda found: str(int(found[0]) - 600), plan)
    await backend.redis.hset(backend.keys.job(job.id), "plan", earlier)
    assert 600 <= (await scrape(backend))["broker_queue_age_seconds",] < 800
    await east.claim()
    await east.end(job.id, "withdrawn", reason="Unschedulable")
    await east.claim()
    values = await scrape(backend)
    assert values["broker_wait_seconds_bucket", "east", "512.0"] == 1
    assert values["broker_wait_seconds_bucket", "east", "1024.0"] == 2
    assert 600 <= values["broker_wait_seconds_sum", "east"] < 800
    assert values["broker_command_backlog",] == values["broker_queue_age_seconds",] == 0


def test_expected_answers_are_not_errors():
    counts = RequestCounts()
    for status in (200, 201, 404, 409, 410, 401, 403, 422, 429, 500, 503):
        counts.answered(status)
    once = dict.fromkeys(("credentials", "forbidden", "throttled", "refused"), 1)
    assert counts.errors == once | {"server": 2, "no_answer": 0}
