"""python -m benchmarks.chaos: one run and its verdict. It exits with 1 on a breach."""

import pickle
import sys
from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import click

from benchmarks.chaos.checker import check
from benchmarks.chaos.faults import KINDS
from benchmarks.chaos.run import Plan, Result, run
from benchmarks.chaos.sabotage import SABOTAGES

_MAX_SHOWN = 20


@click.command()
@click.option("--seed", default=1, show_default=True)
@click.option("--jobs", default=10_000, type=click.IntRange(1), show_default=True)
@click.option("--faults", default=220, type=click.IntRange(0), show_default=True)
@click.option("--only", multiple=True, type=click.Choice(list(KINDS)), help="These faults alone.")
@click.option(
    "--without",
    type=click.Choice(list(SABOTAGES)),
    help="Take this safeguard out, and exit with 1 unless the checker finds a breach.",
)
@click.option("--logs", type=Path, help="A folder for the evidence and the logs.")
def main(
    seed: int, jobs: int, faults: int, only: tuple[str, ...], without: str | None, logs: Path | None
) -> None:
    """Run jobs under seeded random faults, and check the promises of docs/operate/guarantees.md."""
    plan = Plan(seed, jobs, faults, only or tuple(KINDS), without)
    result = run(plan, partial(click.echo, err=True), logs)
    if logs:
        (logs / "result.pickle").write_bytes(pickle.dumps(result))
    breaches = check(result.evidence)
    _describe(result)
    click.echo(f"breaches: {_tally(each.rule for each in breaches)}")
    for each in breaches[:_MAX_SHOWN]:
        click.echo(f"  {each.rule}: {each.subject}: {each.detail}")
    if without:
        caught = any(each.rule in ("run twice", "overlap", "outcome") for each in breaches)
        click.echo(f"The checker {'caught' if caught else 'MISSED'} the lack of the {without}.")
        sys.exit(not caught)
    sys.exit(bool(breaches))


def _describe(result: Result) -> None:
    evidence = result.evidence
    records, pods = evidence.ledger.values(), evidence.history.pods.values()
    lines = {
        "seconds": round(result.seconds),
        "jobs": _tally(each["state"] for each in records),
        "gangs": sum(spec["num_nodes"] > 1 for spec in evidence.specs.values()),
        "attempts": _tally(each["outcome"] for record in records for each in record["attempts"]),
        "reclaimed": sum(
            each["reason"] == "Reclaimed" for record in records for each in record["attempts"]
        ),
        "pods run": _tally(pod.context for pod in pods for _ in pod.runs),
        "with secrets and uploads": len(evidence.given),
        "pods rebooted": sum(pod.rebooted for pod in pods),
        "logs masked": evidence.masked,
        "events": len(evidence.events),
        "faults": _tally(result.faults.elements()),
    }
    for name, value in lines.items():
        click.echo(f"{name}: {value}")


def _tally(words: Iterable[str]) -> str:
    counts = Counter(words)
    parts = ", ".join(f"{count} {word}" for word, count in counts.most_common())
    return f"{counts.total()} ({parts})" if counts else "0"


if __name__ == "__main__":
    main()
