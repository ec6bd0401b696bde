import pytest

from tests.support.owned_objects import INGRESSES, SERVICES, objects_of


@pytest.fixture
def cluster(cluster):
    cluster.add_node("gpu-1")
    yield cluster
    for collection in (SERVICES, INGRESSES):
        for each in objects_of(cluster, collection):
            cluster.delete(f"{collection}/{each['metadata']['name']}")
