import pytest

from tests.faults.proxies import ApiProxy, RedisProxy


@pytest.fixture
def api(cluster, tmp_path):
    with ApiProxy(cluster, tmp_path) as proxy:
        yield proxy


@pytest.fixture
def wire(redis_url):
    with RedisProxy(redis_url) as proxy:
        yield proxy
