import os

import pytest

from tests.cli.terminal import Terminal


@pytest.fixture
def offline(tmp_path):
    """No Redis is there."""
    return Terminal(tmp_path, os.environ | {"BROKER_REDIS_URL": f"unix://{tmp_path}/no.sock"})


@pytest.fixture
def cli(tmp_path, redis_url, prefix):
    """Redis is there, and no worker."""
    settings = {"BROKER_REDIS_URL": redis_url, "BROKER_PREFIX": prefix, "BROKER_USER": "ada"}
    return Terminal(tmp_path, os.environ | settings)
