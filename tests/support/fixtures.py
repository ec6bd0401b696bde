"""Real servers for every test, started on first use and shared within one pytest process."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from tests.support.clusters import Cluster
from tests.support.requirements import require_programs
from tests.support.workers import Installation
from workers.sandbox.control_plane import ControlPlane
from workers.sandbox.folders import private_folder
from workers.sandbox.node_agent import NodeAgent
from workers.sandbox.redis_server import RedisServer

# The servers are Go programs, which start and run faster with more memory.
os.environ.setdefault("GOGC", "400")


def pytest_collection_modifyitems(items):
    """The longest test goes first, or one process would be left to run it alone at the end."""
    items.sort(key=lambda item: item.path.name != "test_enter.py")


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
def _east() -> Iterator[Cluster]:
    with _running("east") as started:
        yield started


@pytest.fixture(scope="session")
def _west() -> Iterator[Cluster]:
    with _running("west") as started:
        yield started


@contextmanager
def _running(name: str) -> Iterator[Cluster]:
    require_programs("etcd", "kube-apiserver", "kube-scheduler")
    with private_folder() as folder, ControlPlane(name, folder) as plane, NodeAgent(plane) as agent:
        yield Cluster(plane, agent)
