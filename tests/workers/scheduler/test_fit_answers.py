"""`broker fit` and `broker gpus`, from the API server to the terminal."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.clusters import NODES
from tests.support.fit_cases import CASES
from tests.support.jobs import job
from tests.support.placement import pod
from tests.support.waiting import eventually


def rows_of(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.slow
def test_the_recorded_cases(installation, cluster, tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(cluster.add_node_manifest, (n for case in CASES for n in case["nodes"])))
        list(pool.map(cluster.add_pod_manifest, (p for case in CASES for p in case["pods"])))
    installation.start_worker(cluster)
    path = tmp_path / "jobs.jsonl"
    path.write_text("\n".join(json.dumps(case["job"]) for case in CASES))
    fits = {row["name"]: row["fit"] for row in rows_of(installation.run("fit", "--json", path))}
    assert {name: fit == "now" for name, fit in fits.items()} == {
        case["job"]["name"]: case["fits_now"] for case in CASES
    }
    assert "never" not in {fits[c["job"]["name"]] for c in CASES if c["fits_without_pods"]}
    assert not cluster.pods("broker/job")


def test_a_drained_context_has_no_room_now(installation, cluster):
    cluster.add_node("a", agent=False)
    installation.start_worker(cluster)
    client = installation.client
    client.drain_context("east")
    answers = client.fit_many([job(gpus="L4"), job(gpus="H100")])
    assert [(each.fit, each.reason) for each in answers] == [
        ("later", "Drained"),
        ("never", "NeverFits"),
    ]
    client.resume_context("east")
    assert client.fit(job(gpus="L4"))[0].fit == "now"


def test_stock_and_hardware_seen_lately(installation, cluster):
    for name in ("a", "b"):
        cluster.add_node(name, agent=False)
    cluster.add_node("h", gpu="NVIDIA-H100-80GB-HBM3", gpus=8)
    cluster.add_pod_manifest(pod("three", "a", 3))
    cluster.add_pod_manifest(pod("two", "b", 2))
    worker, client = installation.start_worker(cluster), installation.client

    stock = rows_of(installation.run("gpus", "--json"))
    assert {r["model"]: (r["total"], r["free"], r["largest"]) for r in stock} == {
        "L4": (8, 3, 2),
        "H100": (8, 8, 8),
    }
    nodes = rows_of(installation.run("gpus", "--nodes", "--json"))
    assert {row["node"]: row["free"] for row in nodes} == {"a": 1, "b": 2, "h": 8}
    fits = client.fit_many(job(gpus=each) for each in ("L4:2", "L4:3", "L4:8"))
    assert [each.fit for each in fits] == ["now", "later", "never"]
    assert "short" in fits[1].message
    half = installation.run("submit", "-", stdin=json.dumps(job(gpus="T4:0.5")))
    assert (half.returncode, list(client.jobs())) == (2, [])

    cluster.delete(f"{NODES}/h")
    eventually(lambda: [each.model for each in client.gpus()] == ["L4"])
    assert client.fit(job(gpus="H100:8"))[0].reason == "NodesAbsent"
    worker.stop()
    assert client.fit(job(gpus="H100:8"))[0].fit == "unknown"
    installation.start_worker(cluster)
    too_large, absent = client.submit_many([job(gpus="H100:16"), job("true", "H100:8")])
    installation.until(absent, state="queued", reason="NodesAbsent")
    assert client.wait(too_large.id, 30).reason == "NeverFits"
    cluster.add_node("h2", gpu="NVIDIA-H100-80GB-HBM3", gpus=8)
    assert client.wait(absent.id, 30).state == "succeeded"
