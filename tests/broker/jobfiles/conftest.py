import pytest

from broker import InvalidInput


@pytest.fixture
def problems(read):
    def problems(content, name="job.yaml"):
        with pytest.raises(InvalidInput) as raised:
            read(content, name)
        return raised.value.problems

    return problems
