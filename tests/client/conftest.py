import pytest

from tests.ledger.bench import Bench


@pytest.fixture
async def bench(redis_url, prefix):
    async with Bench(redis_url, prefix) as opened:
        yield opened
