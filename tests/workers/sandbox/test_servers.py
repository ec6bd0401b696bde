"""Redis and the control plane: durable, restartable, and closed to those without credentials."""

import json
import ssl
from pathlib import Path

import pytest
import redis

from tests.support.clusters import PODS, Cluster
from tests.support.requirements import require_programs
from tests.support.waiting import eventually
from workers.sandbox.control_plane import merge_kubeconfigs
from workers.sandbox.errors import SandboxError
from workers.sandbox.redis_server import RedisServer
from workers.sandbox.rest import Rest, RestError


def pod(name: str, gpus: int = 0, **metadata: object) -> dict:
    container = {
        "name": "main",
        "image": "none",
        "resources": {"limits": {"nvidia.com/gpu": gpus}},
        "securityContext": {"privileged": True},
    }
    return {"metadata": {"name": name, **metadata}, "spec": {"containers": [container]}}


def as_holder_of(token: str | None, cluster: Cluster) -> Rest:
    tls = ssl.create_default_context(cafile=cluster.plane.authority)
    tls.verify_flags |= ssl.VERIFY_X509_STRICT
    return Rest(cluster.plane.server, tls, token)


def test_redis_keeps_its_address_and_data_when_killed(tmp_path: Path) -> None:
    require_programs("redis-server")
    with RedisServer(tmp_path, ["--maxmemory", "64mb"]) as server:
        redis.Redis.from_url(server.url).set("kept", 1)
        server.kill()
        with pytest.raises(redis.ConnectionError):
            redis.Redis.from_url(server.url).ping()
        server.start()
        client = redis.Redis.from_url(server.url, decode_responses=True)
        assert client.get("kept") == "1"
        assert client.config_get("appendfsync", "maxmemory", "maxmemory-policy") == {
            "appendfsync": "always",
            "maxmemory": str(64 * 2**20),
            "maxmemory-policy": "noeviction",
        }


def test_a_server_that_cannot_start_shows_its_log(tmp_path: Path) -> None:
    require_programs("redis-server")
    with pytest.raises(SandboxError, match=r"(?s)Redis ended with code 1.*no-such-setting"):
        RedisServer(tmp_path, ["--no-such-setting", "1"]).start()


@pytest.mark.parametrize("password", [None, "wrong"])
def test_redis_refuses_wrong_credentials(redis_url: str, password: str | None) -> None:
    port = redis.connection.parse_url(redis_url)["port"]
    with pytest.raises(redis.AuthenticationError):
        redis.Redis("127.0.0.1", port, password=password).ping()


@pytest.mark.parametrize("token", [None, "wrong"])
def test_the_api_server_refuses_wrong_credentials(cluster: Cluster, token: str | None) -> None:
    with pytest.raises(RestError) as refusal:
        as_holder_of(token, cluster).get("/version")
    assert refusal.value.status == 401


def test_a_service_account_is_known_and_held_to_rbac(cluster: Cluster) -> None:
    grant = cluster.create("/api/v1/namespaces/default/serviceaccounts/default/token", {"spec": {}})
    with pytest.raises(RestError) as refusal:
        as_holder_of(grant["status"]["token"], cluster).get(PODS)
    assert refusal.value.status == 403


def test_the_scheduler_binds_a_pod_where_its_gpus_are(cluster: Cluster) -> None:
    cluster.add_node("small", gpus=1, agent=False)
    cluster.add_node("large", gpus=8, agent=False)
    cluster.create(PODS, pod("wide", gpus=2))
    assert eventually(lambda: cluster.pods()[0]["spec"].get("nodeName")) == "large"


def test_reset_removes_what_a_test_left(cluster: Cluster) -> None:
    cluster.add_node("node", agent=False)
    held = pod("held", namespace="other", finalizers=["example.com/hold"])
    held["spec"]["nodeName"] = "node"
    added = cluster.add_pod_manifest(held | {"status": {"phase": "Running"}})
    assert added["status"]["phase"] == "Running"
    cluster.create("/api/v1/namespaces/default/secrets", {"metadata": {"name": "left"}})
    cluster.reset()
    for kind in ("pods", "nodes", "secrets"):
        assert cluster.get(f"/api/v1/{kind}")["items"] == []


def test_kubeconfigs_merge(cluster: Cluster, second_cluster: Cluster, tmp_path: Path) -> None:
    path = merge_kubeconfigs([cluster.plane, second_cluster.plane], tmp_path / "kubeconfig")
    merged = json.loads(path.read_text())
    assert [context["name"] for context in merged["contexts"]] == ["east", "west"]
    assert merged["current-context"] == "east"
    assert path.stat().st_mode & 0o077 == 0
