"""What becomes of the text that a job leaves in $BROKER_RESULT."""

import json
import math
import random

import orjson
import pytest

from workers.outcomes.results import result_of

ODD = [math.nan, math.inf, -math.inf]
PLAIN = [0.1, -1e300, 10**30, None, True, "NaN", 'a "Infinity', "\\", "inf\n", "é"]


def read(text, containers=1):
    return result_of({"message": text}, containers)


def sample(rng, depth):
    """A value, and the same with None for each number that is not finite."""
    if depth == 0 or rng.random() < 0.3:
        value = rng.choice(PLAIN)
        return rng.choice([(value, value), (rng.choice(ODD), None)])
    pairs = [sample(rng, depth - 1) for _ in range(3)]
    sides = [list(side) for side in zip(*pairs, strict=True)]
    keys = ["NaN", '"', "loss"]
    return rng.choice([sides, [dict(zip(keys, side, strict=True)) for side in sides]])


@pytest.mark.parametrize("seed", range(30))
def test_only_what_is_not_finite_is_lost(seed):
    rng = random.Random(seed)
    written, kept = sample(rng, 3)
    result, complaint = read(json.dumps([written], indent=rng.choice([None, 1])))
    orjson.loads(result)
    assert json.loads(result) == [kept]
    assert bool(complaint) == (json.dumps(written) != json.dumps(kept))


def test_as_printf_and_other_languages_write_them():
    assert read("[nan, -nan, inf, -Inf, 1e999, 1.10]") == (
        "[null, null, null, null, null, 1.10]",
        "NaN or Infinity in $BROKER_RESULT became null",
    )


@pytest.mark.parametrize(
    ("text", "containers", "cause"),
    [
        ("{\n'a': 1}", 1, "it is not JSON: unexpected character"),
        ("information", 1, "it is not JSON"),
        ("NaN", 1, "it is NaN or Infinity"),
        (json.dumps(["é" * 900])[-4096:], 1, "Kubernetes cut it to 4096 bytes, which is the limit"),
        ('"' + "é" * 1023 + "\ufffd", 6, "2048 bytes, which is the limit in a pod of 6 containers"),
        ('"' + "x" * 2047, 3, "it is not JSON"),
    ],
    ids=range(6),
)
def test_why_one_is_dropped(text, containers, cause):
    result, complaint = read(text, containers)
    assert result is None
    assert cause in complaint
