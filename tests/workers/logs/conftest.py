import pytest


@pytest.fixture
def worker(installation, cluster):
    cluster.add_node("a")
    return installation.start_worker(cluster)


@pytest.fixture
def client(installation, worker):
    return installation.client
