"""Reading jobs in a run gives what reading each alone gives."""

import random
from pathlib import Path

import numpy as np

from broker import InvalidInput
from broker.model.job import to_spec
from broker.model.spec_reader import SpecReader

COMMON = {
    "command": [[1], [1.0], [True], ["1"], (1,), np.array([1, 2])],
    "timeout": [None, 5, float("nan")],
}
OWN = {
    "name": ["a", 7, "", None, Path("p")],
    "key": ["k", None, np.int64(3)],
    "params": [{"A": 1}, {"A": np.float64(0.5)}, {"not a name": 1}, {"A": None}, None],
    "envs": [{}, {"B": True}, {"B": "\0"}],
}


def result(read, job):
    try:
        return read(job).as_dict()
    except InvalidInput as error:
        return str(error)


def test_results_and_errors_are_the_same():
    dice, reader, common = random.Random(1), SpecReader(), {"resources": {"cpus": 1}}
    for _ in range(1500):
        if dice.random() < 0.3:
            name = dice.choice(list(COMMON))
            common[name] = dice.choice(COMMON[name])
        if dice.random() < 0.1:
            common["resources"]["cpus"] += 1  # A generator may reuse one dictionary.
        job = common | {n: dice.choice(OWN[n]) for n in dice.sample(list(OWN), dice.randrange(3))}
        assert result(reader.read, job) == result(to_spec, job), job
