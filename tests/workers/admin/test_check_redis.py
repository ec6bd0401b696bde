"""Redis Cluster, and a managed Redis that hides its settings."""

import pytest
import redis

from broker.store.address import Address
from tests.support.checks import is_refused
from tests.support.waiting import eventually
from workers.admin.check_redis import check_redis
from workers.sandbox.ports import ReservedPort
from workers.sandbox.redis_server import RedisServer


async def findings_of(server):
    report, _ = await check_redis(Address(server.url, "broker"))
    assert report.reachable
    return report.findings


async def test_redis_cluster_is_refused_by_name(installation, cluster, tmp_path):
    bus = ReservedPort()
    options = ["--cluster-enabled", "yes", "--cluster-port", str(bus.number)]
    with RedisServer(tmp_path / "redis", options) as server:
        [finding] = await findings_of(server)
        assert finding.severity == "error"
        assert finding.problem.startswith("Redis Cluster is not supported")
        refusal = installation.run("worker", clusters=[cluster], BROKER_REDIS_URL=server.url)
        is_refused(refusal, finding.problem)


@pytest.fixture
def managed(tmp_path):
    """As ElastiCache is: no append-only file, and no CONFIG."""
    (hidden := tmp_path / "hidden.conf").write_text('rename-command CONFIG ""\n')
    with RedisServer(tmp_path / "managed", ["--appendonly", "no", "--include", str(hidden)]) as it:
        yield it


async def test_a_managed_redis_passes_once_its_remedy_is_followed(managed, tmp_path):
    [finding] = await findings_of(managed)
    assert finding.severity == "error"
    assert "add a replica" in finding.remedy
    assert "appendonly" not in finding.remedy

    follow = ["--replicaof", "127.0.0.1", str(managed.port), "--masterauth", managed.password]
    with RedisServer(tmp_path / "replica", follow), redis.Redis.from_url(managed.url) as primary:
        eventually(lambda: primary.info()["connected_slaves"])
        [finding] = await findings_of(managed)
    assert finding.severity == "warning"
