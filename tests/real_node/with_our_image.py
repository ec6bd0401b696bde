"""tests/deploy/test_image.py runs this, once it has built the image and started an IPv6 cluster."""

import ipaddress
import os
import subprocess
from contextlib import closing

import pytest

from tests.support.helm import Helm
from tests.support.image import NAME
from tests.support.logs import texts
from tests.support.real_jobs import job
from tests.support.workers import Installation
from workers.sandbox.redis_server import RedisServer

MEET = """
if [ "$RANK" = 0 ]; then
  ssh -n rank-1 'echo "ssh to $RANK"'
  for peer in $SKYPILOT_NODE_IPS; do ssh -n "$peer" 'echo "ssh to $RANK"'; done
  python3 -c "$SERVER"
else
  until python3 -c "$CLIENT" 2>/dev/null; do sleep 0.2; done
fi
"""
SOCKETS = {
    "SERVER": "import os, socket as s; "
    "at = os.environ['LOCAL_ADDR'], int(os.environ['MASTER_PORT']); "
    "print(s.create_server(at, family=s.AF_INET6).accept()[0].recv(99).decode())",
    "CLIENT": "import os, socket as s; "
    "s.create_connection((os.environ['MASTER_ADDR'], os.environ['MASTER_PORT'])).send(b'tcp')",
}


@pytest.mark.timeout(500)
def test_jobs_run_through_the_chart(real_node, tmp_path):
    address = os.environ["REAL_NODE_ADDRESS"]
    repository, _, tag = NAME.rpartition(":")
    # No kube-proxy serves the API's own address.
    api = {"KUBERNETES_SERVICE_HOST": address, "KUBERNETES_SERVICE_PORT": "6443"}
    values = {
        "image": {"repository": repository, "tag": tag, "pullPolicy": "Never"},
        "replicas": 1,
        "extraEnv": [{"name": name, "value": value} for name, value in api.items()],
        "config": {"default_image": real_node.image, "kubernetes": {"namespace": "default"}},
    }
    (code := tmp_path / "code").mkdir()
    (code / "meet.sh").write_text(MEET)
    (driver := code / "driver").mkdir()
    (driver / "nvidia-smi").write_text('#!/bin/sh\necho "$LD_LIBRARY_PATH"\n')
    (driver / "nvidia-smi").chmod(0o755)
    as_on_gke = {f"/usr/local/nvidia/{each}": str(driver) for each in ("bin", "lib64")}

    with (
        RedisServer(tmp_path / "redis", ["--bind", "127.0.0.1", address]) as redis,
        closing(Installation(redis.url, "broker", tmp_path)) as installation,
    ):
        real_node.create("/api/v1/namespaces", {"metadata": {"name": "broker"}})
        url = redis.url.replace("127.0.0.1", f"[{address}]")
        secret = {"metadata": {"name": "broker-redis"}, "stringData": {"url": url}}
        real_node.create("/api/v1/namespaces/broker/secrets", secret)
        try:
            helm = Helm(tmp_path, os.environ["KUBECONFIG"])
            helm.install("broker", values, "--wait", "--timeout=140s")
            [worker] = real_node.pods("app.kubernetes.io/name=kube-broker")
            own = [ipaddress.ip_address(each["ip"]) for each in worker["status"]["podIPs"]]
            assert [each.version for each in own] == [6]

            client = installation.client
            pair = {"num_nodes": 2, "ssh": True, "workdir": str(code), "envs": SOCKETS}
            sent = client.submit_many(
                [job("sh meet.sh") | pair, job("nvidia-smi") | {"file_mounts": as_on_gke}]
            )
            gang, single = client.wait_many([each.id for each in sent], 180)
            assert (gang.state, single.state) == ("succeeded", "succeeded"), (gang, single)
            said = texts(client, gang, rank=0)
            assert said == ["ssh to 1", "ssh to 0", "ssh to 1", "tcp"]
            assert texts(client, single) == ["/usr/local/nvidia/lib64"]
        finally:
            subprocess.run(["kubectl", "logs", "-n", "broker", "deploy/broker-worker"], check=False)
