import pytest

from tests.faults.proxies import ApiProxy
from tests.ports.objects import INGRESSES, SERVICES, objects_of


@pytest.fixture
def api(cluster, tmp_path):
    with ApiProxy(cluster, tmp_path) as proxy:
        yield proxy


@pytest.fixture
def cluster(cluster):
    cluster.add_node("gpu-1")
    yield cluster
    for collection in (SERVICES, INGRESSES):
        for each in objects_of(cluster, collection):
            cluster.delete(f"{collection}/{each['metadata']['name']}")
