import pytest

from broker import InvalidInput
from broker.model.batches import Batch
from broker.model.commands import Launch
from broker.model.job import to_spec
from broker.model.matrix import MAX_COMBINATIONS, MAX_JOBS, count_combinations

SWEEP = {"run": "x", "key": "k", "matrix": {"A": [1, 2], "B": ["x"]}}


def test_the_client_expands_a_matrix(installation):
    client = installation.client
    jobs = client.submit_many([SWEEP])
    assert [job.params for job in jobs] == [{"A": "1", "B": "x"}, {"A": "2", "B": "x"}]
    assert client.submit({"run": "x", "key": "k", "params": jobs[1].params}).id == jobs[1].id
    with pytest.raises(InvalidInput, match="Use submit_many"):
        client.submit(SWEEP)
    assert len(list(client.jobs())) == 2


@pytest.mark.parametrize("field", [{"matrix": {"A": [1]}}, {"after": ["a"]}])
def test_unpacking_refuses_what_cannot_be_run(field):
    for body in ({"jobs": [field]}, {"shared": [field], "jobs": [{"shared": 0}]}):
        with pytest.raises(InvalidInput, match=next(iter(field))):
            list(Batch("ada").unpack(Launch.model_validate(body)))


def test_after_belongs_to_each_job():
    batch = Batch("ada", "c")
    jobs = [{"key": "k", "run": "x", "after": [digit * 24]} for digit in "ab"]
    sent = [batch.add(to_spec(job)) for job in jobs]
    launch = Launch.model_validate_json(batch.body())
    assert len(launch.shared) == 1
    assert sent[0].digest() != sent[1].digest()
    assert [each.as_dict() for each in Batch("ada", "c").unpack(launch)] == jobs


def test_a_matrix_has_a_limit():
    def matrix(width):
        return to_spec({"matrix": {"A": list(range(1000)), "B": list(range(width))}})

    assert count_combinations(matrix(1000)) == MAX_COMBINATIONS
    with pytest.raises(InvalidInput, match="limit of 1,000,000 combinations"):
        count_combinations(matrix(1001))


def test_a_submission_has_a_limit(params):
    with pytest.raises(InvalidInput, match=f"limited to {MAX_JOBS:,} jobs"):
        params("A\n" + "1\n" * 2001, job=f"matrix: {{B: {list(range(1000))}}}")
