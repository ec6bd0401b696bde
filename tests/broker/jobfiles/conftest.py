import pytest

from broker import InvalidInput
from broker.jobfiles import read_jobs


@pytest.fixture
def read(tmp_path, monkeypatch):
    """The jobs of one file with this content, as dictionaries."""
    monkeypatch.chdir(tmp_path)

    def read(content, name="job.yaml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return [spec.as_dict() for spec in read_jobs([name])]

    return read


@pytest.fixture
def problems(read):
    def problems(content, name="job.yaml"):
        with pytest.raises(InvalidInput) as raised:
            read(content, name)
        return raised.value.problems

    return problems
