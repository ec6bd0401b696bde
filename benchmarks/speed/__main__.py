"""python -m benchmarks.speed [PART...]. The exit code is 1 if a target is missed."""

import sys
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.speed import browsing, launching, neighbours, scaling, submitting, whole_jobs
from benchmarks.speed.figures import Figure
from benchmarks.speed.neighbour_cases import CASES

PARTS: dict[str, Callable[[], Iterator[Figure]]] = {
    "submit": submitting.measure,
    "rate": launching.measure_rate,
    "latency": launching.measure_latency,
    "whole": whole_jobs.measure,
    "queue": scaling.measure_queue,
    "cluster": scaling.measure_cluster,
    "dashboard": browsing.measure,
    "neighbours": neighbours.measure,
}
_SINGLE_CASES = {f"neighbours:{name}": partial(neighbours.measure, [name]) for name in CASES}


def main(names: list[str]) -> int:
    known = PARTS | _SINGLE_CASES
    if unknown := set(names) - known.keys():
        print(f"No part {', '.join(unknown)}. There are: {', '.join(known)}", file=sys.stderr)
        return 2
    met = True
    for name in names or PARTS:
        for figure in known[name]():
            print(figure, flush=True)
            met &= figure.met
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
