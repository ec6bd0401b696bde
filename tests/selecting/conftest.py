import os

import pytest

from tests.cli.terminal import Terminal
from tests.ledger.bench import Bench


@pytest.fixture
async def bench(redis_url, prefix):
    async with Bench(redis_url, prefix) as opened:
        yield opened


@pytest.fixture
def cli(tmp_path, redis_url, prefix):
    settings = {"BROKER_REDIS_URL": redis_url, "BROKER_PREFIX": prefix, "BROKER_USER": "ada"}
    return Terminal(tmp_path, os.environ | settings)
