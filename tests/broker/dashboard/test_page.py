"""The page in Chromium, with real Redis and a real worker."""

import json
import shlex
from contextlib import ExitStack

import pytest
import redis
from selenium.webdriver import Keys

from broker.model.signing import public_key_of
from broker.store.signing_key import KeyFile
from tests.support.dashboard import dashboard
from tests.support.guarded_redis import PREFIX, GuardedRedis
from tests.support.jobs import FOR_EVER, Gate, job
from tests.support.requirements import require_programs
from tests.support.waiting import eventually
from tests.support.workers import Installation
from workers.sandbox.folders import private_folder

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
TOKEN = "a-token-of-some-length"


@pytest.fixture
def guarded(tmp_path):
    """A Redis of its own, with the shipped users."""
    require_programs("redis-server")
    with private_folder() as folder:
        users = GuardedRedis(folder)
        with users.server:
            site = Installation(users.unix("client"), PREFIX, tmp_path)
            yield users, site
            site.close()


def cells(browser, selector):
    return [row.split("\t") for row in browser.texts(selector)]


def test_a_tour(browser, installation, cluster, tmp_path):
    cluster.add_node("gpu-a", gpus=4)
    cluster.add_node("gpu-b", gpus=2)
    cluster.patch("/api/v1/nodes/gpu-b", {"spec": {"unschedulable": True}})
    installation.start_worker(cluster)
    ada, bob, gate = installation.client, installation.client_of("bob"), Gate(tmp_path / "go")
    ada.create_secret("hf", {"TOKEN": "the-token"})
    script = (
        rf"echo {shlex.quote(MARKUP)} $TOKEN; printf '1%%\r\033[32m99%%\033[0m\a\n'; "
        f"{gate.script}; echo done; exit 3"
    )
    running = ada.submit(job(script, "L4:3", name=f"{MARKUP}\u202e", group=MARKUP))
    installation.until(running, state="running")
    waiting = bob.submit_many([job(gpus="L4:2", name="sweep", matrix={"N": list(range(30))})])
    installation.until(waiting[-1], reason="GpusBusy")

    with dashboard(installation.environment(), tmp_path) as served:
        browser.errors()
        browser.open(served.url)
        assert "east\nready" in browser.sees("#contexts", "1 of 6 free")
        browser.sees("#owners", "Waiting for GPUs")
        assert [row[:4] for row in cells(browser, "#owners tbody tr")] == [
            ["bob", "0", "0", "30"],
            ["ada", "3", "1", "0"],
        ]
        browser.sees("#map", "gpu-b")
        marks = [len(browser.texts(f".marks .{look}")) for look in ("taken", "free", "out")]
        assert marks == [3, 1, 2]
        browser.press("/", Keys.TAB, Keys.TAB, Keys.ARROW_RIGHT)
        browser.sees(".readout", "gpu-b is cordoned")

        browser.find("#to-jobs").send_keys(Keys.ENTER)
        browser.sees(".paging")
        browser.sees("#jobs", "N=29")
        browser.find(".paging button:last-child").send_keys(Keys.ENTER)
        browser.sees("#jobs", f"{MARKUP}\\u202e")
        browser.driver.refresh()
        browser.sees("#jobs", "N=0")
        browser.find(".paging button:nth-child(2)").send_keys(Keys.ENTER)
        browser.sees("#jobs", "N=29")
        browser.press("/", "n=17")
        eventually(lambda: browser.texts("#jobs td.name") == ["sweep N=17"])
        browser.find("#jobs td a").send_keys(Keys.ENTER)
        assert "Number 18 " in browser.sees("#waits", "Waiting for GPUs: on the nearest node")
        assert browser.find("#waits td a").get_attribute("href").endswith(running.id)
        browser.driver.back()
        eventually(lambda: browser.texts("#jobs td.name") == ["sweep N=17"])
        assert browser.errors() == []

        browser.open(f"{served.url}#/jobs/{running.id[:8]}")
        assert browser.sees(".log", "99%").splitlines() == [f"{MARKUP} ***", "99%\\u0007"]
        browser.run("document.querySelector('.facts a').focus()")
        gate.open()
        browser.sees(".log", "done")
        browser.sees(".title", "failed")
        assert browser.run("return document.activeElement.innerText") == "ada"
        steps = [each for each in browser.texts(".timeline .badge") if each != "progress"]
        assert steps == ["queued", "starting", "running", "failed"]
        assert browser.run("return document.querySelectorAll('main img, h1 *').length") == 0
        assert browser.errors() == []

        backgrounds = set()
        for page, scheme, last in [
            ("#/", "dark", "#jobs td"),
            ("#/jobs?owner=ada", "light", "#jobs td"),
            (f"#/jobs/{running.id}", "light", ".log div"),
        ]:
            browser.open(served.url + page, width=360, scheme=scheme)
            browser.sees(last)
            assert browser.run("return document.documentElement.scrollWidth") <= 360
            backgrounds.add(browser.run("return getComputedStyle(document.body).backgroundColor"))
        assert len(backgrounds) == 2

        installation.until(waiting[0], state="running")
        browser.open(f"{served.url}#/jobs/{waiting[0].id}")
        assert "does not belong to ada" in browser.sees("#log", "The log is not shown")
        browser.open(f"{served.url}#/jobs/{'0' * 24}")
        browser.sees("h1", "No such job")


def test_logs_are_those_of_the_dashboards_user(browser, guarded, cluster, tmp_path):
    users, site = guarded
    keys = {name: KeyFile(tmp_path / name) for name in ("ada", "bob")}
    owners = {name: {"public_keys": [public_key_of(key.create())]} for name, key in keys.items()}
    cluster.add_node("a")
    site.start_worker(cluster, settings={"owners": owners}, BROKER_REDIS_URL=users.unix("worker"))
    ada = site.client_of("ada", signing_key=keys["ada"].path)
    say = 'echo "try $BROKER_ATTEMPT of rank $SKYPILOT_NODE_RANK"'
    live, saved = ada.submit_many([job(f"{say}; {FOR_EVER}", num_nodes=2), job(say)])
    site.until(live, state="running")
    ada.wait(saved.id, 30)

    with ExitStack() as stack:

        def start(role, key, token=TOKEN):
            environment = site.environment(
                BROKER_REDIS_URL=users.unix(role),
                BROKER_SIGNING_KEY=str(keys[key].path),
                BROKER_DASHBOARD_TOKEN=token,
            )
            return stack.enter_context(dashboard(environment, tmp_path))

        def log(served, each):
            signed_in = {"Authorization": f"Bearer {TOKEN}"}
            return served.get(f"api/jobs/{each.id}/log", signed_in)[2]

        own = start("client", "ada")
        assert "try 1 of rank 0" in log(own, saved)
        browser.open(f"http://anyone:{TOKEN}@127.0.0.1:{own.port}/#/jobs/{live.id}")
        browser.sees("#log", "[rank 1] try 1 of rank 1")
        browser.find("select[aria-label=Rank]").send_keys("R", Keys.DOWN)
        eventually(lambda: browser.texts(".log div") == ["try 1 of rank 1"])

        monitor = start("monitor", "ada")
        assert "try 1 of rank 0" in log(monitor, saved)
        assert "user broker-client" in json.loads(log(monitor, live))["refused"]
        for path in (
            "overview",
            "nodes",
            "teams",
            "usage",
            "group?name=g",
            "jobs",
            f"jobs/{live.id}",
        ):
            assert monitor.get(f"api/{path}", {"Authorization": f"Bearer {TOKEN}"})[0] == 200

        for served in (start("client", "bob"), start("client", "ada", token="")):
            for each in (live, saved):
                assert json.loads(log(served, each)).keys() == {"refused"}


def test_5000_nodes_through_an_outage(browser, guarded, tmp_path):
    users, site = guarded
    # Written as a worker would, since an API server takes many seconds over so many.
    rest = {"model": "L4", "total": 8, "cpus": 8, "free_cpus": 1, "memory": 1, "free_memory": 1}
    nodes = {
        f"n{n:04}": json.dumps([{"node": f"n{n:04}", "free": 8 * (n % 1000 == 7), **rest}])
        for n in range(5000)
    }
    with redis.Redis.from_url(users.server.url) as store:
        store.sadd(f"{PREFIX}:contexts", "east")
        store.set(f"{PREFIX}:lease:east", "1")
        store.hset(f"{PREFIX}:context:east", mapping={"lease": "1", "ready": "1"})
        store.hset(f"{PREFIX}:nodes:east", mapping=nodes)
    users.server.stop()
    with dashboard(site.environment(), tmp_path) as served:
        browser.open(served.url)
        assert "pw-client" not in browser.sees("#outage", "Redis is unreachable")
        users.server.start()
        browser.sees("#map", "5,000 nodes, 40 of 40,000 free")
        eventually(lambda: not browser.texts("#outage"))
        assert browser.texts("#pulse") == ["Live"]
        browser.find(".nodes.dense").send_keys(Keys.END)
        browser.sees(".readout", "n4999")
        browser.find("#map select").send_keys("With")
        assert browser.texts(".node > :first-child") == [f"n{n}007" for n in range(5)]
    assert "What is shown is from" in browser.sees("#outage", "The dashboard is unreachable")
    assert len(browser.texts(".node")) == 5
