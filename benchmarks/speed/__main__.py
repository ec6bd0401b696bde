"""python -m benchmarks.speed [PART...]. The exit code is 1 if a target is missed."""

import sys

from benchmarks.speed import browsing, launching, scaling, submitting, whole_jobs

PARTS = {
    "submit": submitting.measure,
    "rate": launching.measure_rate,
    "latency": launching.measure_latency,
    "whole": whole_jobs.measure,
    "queue": scaling.measure_queue,
    "cluster": scaling.measure_cluster,
    "dashboard": browsing.measure,
}


def main(names: list[str]) -> int:
    if unknown := set(names) - PARTS.keys():
        print(f"No part {', '.join(unknown)}. There are: {', '.join(PARTS)}", file=sys.stderr)
        return 2
    met = True
    for name in names or PARTS:
        for figure in PARTS[name]():
            print(figure, flush=True)
            met &= figure.met
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
