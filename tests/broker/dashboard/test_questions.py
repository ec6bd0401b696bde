"""In Chromium: which run was best, why a job waits, and views that must stay as they were."""

import shlex

from selenium.webdriver.support.select import Select

from tests.support.dashboard import dashboard
from tests.support.jobs import FOR_EVER, Gate, job
from tests.support.waiting import eventually

LONG = "a-very-long-name-" * 4 + "end"
HIDDEN_SIDEWAYS = """
return [document.documentElement, ...document.querySelectorAll(".scroll, td")]
  .filter((each) => each.scrollWidth > each.clientWidth + 1).map((each) => each.innerText)
"""


def test_a_groups_page_shows_the_best_run(browser, installation, cluster, tmp_path):
    cluster.add_node("a")
    installation.start_worker(cluster)
    client, name = installation.client_of(LONG), f"{LONG}/?#%"
    run = """echo m >model.pt; echo "{\\"loss\\": $((1$SEED - 1$LR * 2))}" >$BROKER_RESULT"""
    matrix = {"MODEL": ["resnet"], "LR": [1, 5, 9], "SEED": [0, 1]}
    train = job(run, "L4:1", name="train", group=name, matrix=matrix, outputs=["model.pt"])
    *runs, report = client.submit_many(
        [train, job("true", name="report", group=name, after=["train"])]
    )
    with dashboard(installation.environment(), tmp_path) as served:
        browser.errors()
        browser.open(f"{served.url}#/jobs")
        browser.sees("#jobs", "loss=-28")
        assert "train LR=9 SEED=0" in browser.texts("#jobs td.name")
        browser.find("#jobs a[href*=groups]").click()
        browser.sees("#progress", "7 succeeded")
        assert browser.texts("h1") == [name]
        assert browser.texts("button.sort") == ["LR", "SEED", "loss"]
        assert "report\ttrain" in browser.sees("#steps")
        assert (
            "Lowest loss: -28 at LR=9" in browser.sees("#plot")
            and len(browser.texts(".point")) == 6
        )
        assert shlex.quote(name) in browser.sees("#jobs", "model.pt (")

        browser.find("button[data-field='result.loss']").click()
        eventually(
            lambda: browser.texts("td.result") == ["-28", "-27", "-20", "-19", "-12", "-11", ""]
        )
        assert runs[4].id[:8] in browser.texts("#jobs td.name")[0]
        browser.find("button[data-field='result.loss']").click()
        Select(browser.find("select[name=x]")).select_by_visible_text("SEED")
        browser.driver.refresh()
        browser.sees("#plot", "at SEED=0")
        assert browser.texts("td.result")[0] == "-11"

        for page in (
            browser.driver.current_url,
            *(served.url + e for e in ("#/", "#/jobs", f"#/jobs/{report.id}")),
        ):
            for width in (390, 768, 1280):
                browser.open(page, width)
                browser.sees("main", LONG)
                assert browser.run(HIDDEN_SIDEWAYS) == [], (page, width)
        assert browser.errors() == []


def test_the_overview_tells_the_truth(browser, installation, cluster, tmp_path):
    for name in ("a1", "b1"):
        cluster.add_node(name, labels={"topology.nebius.com/tier-1": name[0]})
    teams = {"vision": {"members": ["ada"], "guaranteed": {"L4": 1}}}
    worker = installation.start_worker(cluster, settings={"teams": teams})
    client = installation.client
    running, dropped = client.submit_many([job(gpus="L4:3"), job(gpus="L4:4", num_nodes=2)])
    installation.until(running, state="running")
    client.cancel(dropped.id)
    with dashboard(installation.environment(), tmp_path) as served:
        browser.open(served.url)
        browser.sees("#teams", "vision\tL4\t1\t3\t2\t0")
        browser.sees("#usage .legend", "vision")
        browser.sees(".totals", "Cancelled\n1")
        browser.sees("#jobs td.note", "Cancelled by ada.")
        assert "Cancelled by ada." in map(str.strip, browser.texts("#jobs td.note"))
        assert browser.sees(".rack > small") == "rack a\nrack b"
        assert browser.texts(".owners") == ["ada", ""]
        browser.find(".node").click()
        browser.sees(".readout", f"Held by ada ({running.id[:8]}, 3 GPUs)")

        client.drain_context("east")
        browser.sees(".totals", "Free GPUs\n0\nof 8, 8 out of service")
        eventually(lambda: len(browser.texts(".marks .out")) == 8)
        assert browser.texts("#contexts .badge") == ["drained"]

        assert worker.stop() == 0
        client.submit_many([job(name="late", matrix={"N": list(range(30))})])
        browser.sees(".totals", "and 30 submitted")
        browser.find(".totals a[href*=submitted]").click()
        browser.sees("#jobs", "No worker is running")
        browser.sees("#jobs", "N=29")
        browser.find(".paging button:last-child").click()
        browser.sees("#jobs", "N=0")
        browser.driver.back()
        browser.sees("#jobs", "N=29")


def test_a_log_opens_at_the_failure_and_keeps_its_view(browser, installation, cluster, tmp_path):
    cluster.add_node("a")
    installation.start_worker(cluster)
    codes = r"\rout 1/2\n\rin 1/9\033[A\n\rin 9/9\033[A\n\033[1mok\033(B\033[m ab\bc\n\033[?25l"
    failing = f"if [ $RANK = 0 ]; then printf '{codes}boom\\n'; exit 1; fi; seq 500; {FOR_EVER}"
    gate = Gate(tmp_path / "go")
    gang, live = installation.client.submit_many(
        [
            job(failing, num_nodes=2, retries=1),
            job(f"seq 500; {gate.script}; echo more; {FOR_EVER}"),
        ]
    )
    installation.until(gang, state="failed")
    with dashboard(installation.environment(), tmp_path) as served:
        browser.open(f"{served.url}#/jobs/{gang.id}")
        assert browser.sees(".log", "boom").splitlines()[-2:] == ["ok ac", "boom"]
        assert "u001b" not in browser.sees(".log")
        Select(browser.find("select[name=rank]")).select_by_value("1")
        Select(browser.find("select[name=attempt]")).select_by_value("1")
        browser.driver.refresh()
        browser.sees("#log", "The attempt has ended")
        assert [
            each.get_attribute("value")
            for each in browser.driver.find_elements("css selector", "#log select")
        ] == ["1", "1"]

        browser.open(f"{served.url}#/jobs/{live.id}")
        browser.sees(".log", "500")
        browser.run("document.querySelector('.log').scrollTop = 700")
        page = browser.driver.current_window_handle
        browser.run(
            "document.addEventListener('visibilitychange', () => window.hid ||= document.hidden)"
        )
        browser.driver.switch_to.new_window("tab")
        gate.open()
        browser.driver.close()
        browser.driver.switch_to.window(page)
        assert browser.sees(".log", "more").splitlines() == [*map(str, range(1, 501)), "more"]
        assert browser.run("return [window.hid, document.querySelector('.log').scrollTop]") == [
            True,
            700,
        ]
