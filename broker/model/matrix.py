"""Expands a matrix into one job for each combination of its values."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import product

from broker.errors import InvalidInput
from broker.model.job import JobSpec

MAX_COMBINATIONS = 1_000_000
MAX_JOBS = 2_000_000
"""In one submission, with every matrix and row counted."""

TOO_MANY_JOBS = f"A submission is limited to {MAX_JOBS:,} jobs."


def count_combinations(spec: JobSpec) -> int:
    """It raises if the matrix cannot be expanded."""
    if both := sorted(spec.matrix.keys() & spec.params.keys()):
        raise InvalidInput(f"matrix: {both[0]} is under params too. Give it once")
    count = math.prod(map(len, spec.matrix.values()))
    if count > MAX_COMBINATIONS:
        raise InvalidInput(f"matrix: has more than the limit of {MAX_COMBINATIONS:,} combinations")
    return count


def expand(spec: JobSpec, rows: Iterable[Mapping[str, str]] | None = None) -> Iterator[JobSpec]:
    """For each row, each combination. The rows must be valid: the copies are not checked again."""
    if not spec.matrix and rows is None:
        yield spec
        return
    count_combinations(spec)
    template = spec.model_copy(update={"matrix": {}})
    for row in [{}] if rows is None else rows:
        for values in product(*spec.matrix.values()):
            params = {**spec.params, **row, **dict(zip(spec.matrix, values, strict=True))}
            yield template.model_copy(update={"params": params})
