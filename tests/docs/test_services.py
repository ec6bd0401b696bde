"""docs/jobs/services.md and the examples for services, with no cluster."""

import json
import os
import runpy
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import redis
from fastapi.testclient import TestClient

from broker import Client
from broker.model.signing import public_key_of
from broker.store.signing_key import KeyFile
from broker.testing import FakeBroker
from broker.yaml_reader import load_yaml
from tests.support.checkout import ROOT, blocks
from tests.support.guarded_redis import PREFIX
from tests.support.terminal import Terminal
from tests.support.waiting import eventually

PAGE = "docs/jobs/services.md"


def test_the_manual_runs_under_the_shipped_users(guarded, fake_broker, tmp_path):
    examples = blocks(PAGE, "python")
    exec(examples[2], names := {"Client": Client})
    names["test_a_failed_run_is_reported"](fake_broker)

    url = guarded.server.url.rpartition("@")[2]
    env = os.environ | {
        "BROKER_REDIS_URL": f"redis://broker-client:pw-client@{url}",
        "BROKER_PREFIX": PREFIX,
    }
    rules = load_yaml(blocks(PAGE, "yaml")[0])
    with (
        FakeBroker(rules, url=guarded.unix("worker"), prefix=PREFIX) as fake,
        redis.Redis.from_url(guarded.unix("monitor")) as monitor,
        monitor.pubsub() as own,
        monitor.pubsub() as endings,
        Client(guarded.unix("client"), prefix=PREFIX, owner="shop") as client,
    ):
        for channel, name in ((own, "owner:shop"), (endings, "endings")):
            channel.subscribe(f"{PREFIX}:results:{name}")
            assert channel.get_message(timeout=10)["type"] == "subscribe"
        command = [sys.executable, "-c", "\n".join(examples)]
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as script:
            fake.finish(eventually(lambda: client.find("order-8841", owner="shop/4711")).id)
            assert script.communicate(timeout=60)[0].splitlines() == [
                "shop/4711 shop {'order': '8841'} succeeded",
                "succeeded",
                "bill shop/4711 for 8841",
            ]
        assert script.returncode == 0
        heard = [json.loads(each.get_message(timeout=10)["data"]) for each in (own, endings)]
        assert [(each["key"], each["state"]) for each in heard] == [
            ("from-arq", "queued"),
            ("order-8841", "succeeded"),
        ]
        left = list(client.consume("audit", consumer="dies"))
        assert eventually(lambda: list(client.consume("audit", claim_after=0.01))) == left


def test_a_service_signs_for_its_users_and_a_wrong_key_is_reported(redis_url, prefix, tmp_path):
    key, _ = (KeyFile(tmp_path / name).create() for name in ("right", "wrong"))
    rules = {"owners": {"shop": {"may_act_for": ["shop/*"], "public_keys": [public_key_of(key)]}}}
    with (
        FakeBroker(rules, url=redis_url, prefix=prefix) as fake,
        Client(redis_url, prefix=prefix, owner="shop", signing_key=tmp_path / "right") as client,
    ):
        job = fake.finish(client.submit({}, owner="shop/1").id, log="private")
        assert next(client.events(job=job.id)).signer == "shop"
        assert [line.text for line in client.logs(job.id)] == ["private"]
        own = {"BROKER_REDIS_URL": redis_url, "BROKER_PREFIX": prefix, "BROKER_USER": "shop"}
        cli = Terminal(tmp_path, os.environ | own)
        said = cli.run("submit", "--", "true", code=1, BROKER_SIGNING_KEY="wrong").stderr
        assert "matches no key of shop" in said and "Submitted" not in said
        [tagged] = cli.submit({"key": "k"}, flags=["--tag", "a=1"], BROKER_SIGNING_KEY="right")
        for selector in (["--tag", "a=1"], ["--key", "k"]):
            assert [each["id"] for each in cli.json("jobs", *selector)] == [tagged["id"]]
        assert len(cli.json("events", "--type", "job.rejected", "--owner", "sh*")) == 1


def test_the_example_service_on_a_fake_broker(fake_broker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with TestClient(runpy.run_path(ROOT / "examples/service.py")["app"]) as web:
        good, bad = (
            web.post("/runs", json={"request_id": name, "learning_rate": 0.1}).json()["id"]
            for name in ("good", "bad")
        )
        fake_broker.finish(good, {"lr": 0.1})
        fake_broker.fail(bad)
        eventually(lambda: web.get("/endings").json() == {good: "succeeded", bad: "failed"})
        assert web.get(f"/runs/{good}").json()["result"] == {"lr": 0.1}
        assert web.get("/runs/abcdef").status_code == 404


def test_the_notifier_posts_a_groups_end_although_the_webhook_fails_at_first(fake_broker):
    posts = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200 if len(posts) > 1 else 503)
            self.end_headers()

    notify, client = runpy.run_path(ROOT / "examples/notifier.py")["notify"], fake_broker.client()
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        notify(client, url, follow=False)
        *ended, _ = client.submit_many({"group": group} for group in ("a", "a", "b", "b"))
        for job, end in zip(ended, (fake_broker.finish, fake_broker.fail) * 2, strict=False):
            end(job.id)
        for _ in range(2):
            notify(client, url, follow=False)
        server.shutdown()
    assert [each["text"] for each in posts] == ["The group a has ended: 1 succeeded, 1 failed."] * 2
