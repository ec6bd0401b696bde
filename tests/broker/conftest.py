import os

import pytest

from broker.jobfiles import read_jobs
from tests.support.terminal import Terminal


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return write


@pytest.fixture
def params(write):
    """The params of the jobs that a table with this content makes."""

    def params(content, name="rows.csv", job="run: x"):
        jobs = read_jobs([write("job.yaml", job)], rows=write(name, content))
        return [spec.params for spec in jobs]

    return params


@pytest.fixture
def offline(tmp_path):
    """No Redis is there."""
    return Terminal(tmp_path, os.environ | {"BROKER_REDIS_URL": f"unix://{tmp_path}/no.sock"})


@pytest.fixture
def cli(tmp_path, redis_url, prefix):
    """Redis is there, and no worker."""
    settings = {"BROKER_REDIS_URL": redis_url, "BROKER_PREFIX": prefix, "BROKER_USER": "ada"}
    return Terminal(tmp_path, os.environ | settings)
