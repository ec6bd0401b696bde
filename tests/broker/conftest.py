import pytest

from broker.jobfiles import read_jobs
from tests.cli.conftest import cli, offline  # noqa: F401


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
