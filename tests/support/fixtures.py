"""Fixtures for every folder. Servers start on first use, and one pytest process shares them."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from broker.jobfiles import read_jobs
from tests.support.backend import Backend
from tests.support.clusters import Cluster
from tests.support.compose import Stack
from tests.support.guarded_redis import PREFIX, GuardedRedis
from tests.support.proxies import ApiProxy, RedisProxy
from tests.support.requirements import require_programs
from tests.support.workers import Installation
from workers.sandbox.control_plane import ControlPlane
from workers.sandbox.folders import private_folder
from workers.sandbox.node_agent import NodeAgent
from workers.sandbox.programs import SERVERS
from workers.sandbox.redis_server import RedisServer

# The servers are Go programs, which start and run faster with more memory.
os.environ.setdefault("GOGC", "400")


@pytest.fixture(scope="session")
def redis_url() -> Iterator[str]:
    """Shared, so keep to `prefix`. A test that stops Redis starts a `RedisServer` of its own."""
    require_programs("redis-server")
    with private_folder() as folder, RedisServer(folder) as server:
        yield server.url


@pytest.fixture
def prefix() -> str:
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def installation(redis_url: str, prefix: str, tmp_path) -> Iterator[Installation]:
    """`installation.client` submits as ada, and `.start_worker(cluster)` starts a real worker."""
    started = Installation(redis_url, prefix, tmp_path)
    yield started
    started.close()


@pytest.fixture
def cluster(_east: Cluster) -> Cluster:
    """The context `east`, with no nodes, pods, secrets, events or quotas."""
    _east.reset()
    return _east


@pytest.fixture
def second_cluster(_west: Cluster) -> Cluster:
    """The context `west`, likewise."""
    _west.reset()
    return _west


@pytest.fixture(scope="session")
def server_programs() -> None:
    """Whatever starts a control plane asks for this, which gives its tests their marker."""
    require_programs(*SERVERS)


@pytest.fixture(scope="session")
def _east(server_programs) -> Iterator[Cluster]:
    with _running("east") as started:
        yield started


@pytest.fixture(scope="session")
def _west(server_programs) -> Iterator[Cluster]:
    with _running("west") as started:
        yield started


@contextmanager
def _running(name: str) -> Iterator[Cluster]:
    # Tests of throttling have a cluster of their own.
    flags = ["--enable-priority-and-fairness=false"]
    with (
        private_folder() as folder,
        ControlPlane(name, folder, flags) as plane,
        NodeAgent(plane) as agent,
    ):
        yield Cluster(plane, agent)


@pytest.fixture
async def backend(redis_url, prefix):
    async with Backend(redis_url, prefix) as opened:
        yield opened


@pytest.fixture
def api(cluster, tmp_path):
    with ApiProxy(cluster, tmp_path) as proxy:
        yield proxy


@pytest.fixture
def wire(redis_url):
    with RedisProxy(redis_url) as proxy:
        yield proxy


@pytest.fixture
def stack(tmp_path):
    """Its administrator's kubeconfig is `admin` in its folder, for the test to write."""
    made = Stack(tmp_path, tmp_path / "admin")
    yield made
    made.down()


@pytest.fixture(scope="module")
def guarded():
    require_programs("redis-server")
    with private_folder() as folder:
        started = GuardedRedis(folder)
        with started.server:
            yield started


@pytest.fixture
def guarded_installation(guarded, tmp_path):
    started = Installation(guarded.tls("client"), PREFIX, tmp_path)
    yield started
    started.close()


@pytest.fixture
def read(tmp_path, monkeypatch):
    """The jobs of one file with this content, as dictionaries."""
    monkeypatch.chdir(tmp_path)

    def read(content, name="job.yaml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return [spec.as_dict() for spec in read_jobs([name])]

    return read
