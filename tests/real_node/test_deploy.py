"""The chart's pods under a real kubelet, and `broker kubeconfig` with a real token controller."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.helm import CHART, Helm
from tests.support.waiting import eventually
from tests.support.workers import Installation
from workers.sandbox.redis_server import RedisServer

NODE_ADDRESS = "10.88.0.1"


def test_a_second_run_prints_the_same_lasting_token(real_node):
    again = subprocess.run(
        [sys.executable, "-m", "broker", "kubeconfig"], capture_output=True, text=True, check=True
    )
    assert again.stdout == real_node.kubeconfig.read_text()
    assert "expires" not in again.stderr


def in_place_of_our_image(real_node, folder):
    """Values that lend the tests' image this machine's Python and the checkout."""
    (launcher := folder / "broker").write_text(f'#!/bin/sh\nexec {sys.executable} -m broker "$@"\n')
    launcher.chmod(0o755)
    root = CHART.parents[1]
    lent = {"/usr", "/lib", "/lib64", sys.base_prefix, sys.prefix, str(root)}
    places = {each: each for each in sorted(lent) if Path(each).exists()}
    places["/opt/broker/broker"] = str(launcher)
    variables = {
        "PATH": "/opt/broker",
        "PYTHONPATH": str(root),
        # No kube-proxy serves the API's own address.
        "KUBERNETES_SERVICE_HOST": NODE_ADDRESS,
        "KUBERNETES_SERVICE_PORT": "6443",
    }
    repository, _, tag = real_node.image.rpartition(":")
    return {
        "image": {"repository": repository, "tag": tag, "pullPolicy": "Never"},
        "resources": {"requests": {"cpu": "10m"}},
        "extraEnv": [{"name": name, "value": value} for name, value in variables.items()],
        "extraVolumes": [
            {"name": f"lent-{n}", "hostPath": {"path": each}}
            for n, each in enumerate(places.values())
        ],
        "extraVolumeMounts": [
            {"name": f"lent-{n}", "mountPath": each, "readOnly": True}
            for n, each in enumerate(places)
        ],
    }


def test_a_job_runs_on_through_a_rolling_update_of_the_chart(real_node, tmp_path):
    helm = Helm(tmp_path, os.environ["KUBECONFIG"])
    config = {"default_image": real_node.image, "kubernetes": {"namespace": "default"}}
    values = in_place_of_our_image(real_node, tmp_path) | {"context": "lab", "config": config}
    values["replicas"] = 1  # Its successor has to become ready as a standby all the same.

    def workers():
        pods = real_node.pods("app.kubernetes.io/name=kube-broker")
        return {each["metadata"]["name"] for each in pods}

    with RedisServer(tmp_path / "redis", ["--bind", "127.0.0.1", NODE_ADDRESS]) as redis:
        real_node.create("/api/v1/namespaces", {"metadata": {"name": "broker"}})
        url = redis.url.replace("127.0.0.1", NODE_ADDRESS)
        secret = {"metadata": {"name": "broker-redis"}, "stringData": {"url": url}}
        real_node.create("/api/v1/namespaces/broker/secrets", secret)
        installation = Installation(redis.url, "broker", tmp_path)
        try:
            helm.install("broker", values, "--wait", "--timeout=90s")
            old = workers()
            assert len(old) == 1
            run = "until [ -e /tmp/go ]; do sleep 0.2; done"
            job = installation.client.submit(
                {"run": run, "resources": {"cpus": 0.05, "memory": "50Mi"}}
            )
            installation.until(job, state="running", context="lab")

            config["lease"] = 10
            helm.install("broker", values, "--wait", "--timeout=90s")
            eventually(lambda: len(now := workers()) == 1 and not now & old, 60)
            eventually(lambda: installation.client.contexts()[0].ready)
            installation.client.exec(job.id, ["sh", "-c", "(sleep 0.5; touch /tmp/go) >&- 2>&- &"])
            assert installation.until(job, state="succeeded").attempt == 1
            eventually(lambda: not real_node.pods(f"broker/job={job.id}"))
        finally:
            for name in workers():
                print(real_node.get(f"/api/v1/namespaces/broker/pods/{name}")["status"])
            helm.run("uninstall", "broker", "--namespace", "broker")
            installation.close()
    eventually(lambda: not workers(), 60)
