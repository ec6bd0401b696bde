"""Checks task files against their expected verdicts: `python -m benchmarks.task_files FOLDER`.

The folder's expected.tsv has the columns file, jobs, verdict and field. The verdict is `run`,
`warn` (the field is ignored), `refuse` (the field is named in an error) or `mount` (a bucket is
mounted). Variables without a value get one, as they would from `--env`.
"""

import csv
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from broker.jobfiles.dialect import translate
from broker.jobfiles.formats import raw_jobs_in
from broker.jobfiles.raw_jobs import RawJob
from broker.jobfiles.validate import validate_job
from broker.model.job import JobSpec
from broker.model.mounts import Bucket
from broker.model.problems import SECRET_FIELDS, ParseError


@dataclass
class Outcome:
    jobs: list[JobSpec] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def outcome_of(path: Path) -> Outcome:
    outcome = Outcome()
    try:
        for found in raw_jobs_in(str(path)):
            if isinstance(found, ParseError):
                outcome.errors.append(str(found))
                continue
            translated = translate(found)
            raw = [*translated.errors, *validate_job(_filled(translated.raw_job))]
            outcome.ignored += translated.ignored
            outcome.jobs += [each for each in raw if isinstance(each, JobSpec)]
            outcome.errors += [str(each) for each in raw if isinstance(each, ParseError)]
    except ParseError as error:
        outcome.errors.append(str(error))
    return outcome


def _filled(raw_job: RawJob) -> RawJob:
    if not isinstance(raw_job.fields, dict):
        return raw_job
    filled = {
        name: {key: "given" if value is None else value for key, value in variables.items()}
        for name in ("envs", *SECRET_FIELDS)
        if isinstance(variables := raw_job.fields.get(name), dict)
    }
    return replace(raw_job, fields=raw_job.fields | filled)


def agrees(outcome: Outcome, row: Mapping[str, str]) -> bool:
    if row["verdict"] == "refuse":
        return any(error.startswith(f"{row['field']}:") for error in outcome.errors)
    if outcome.errors or len(outcome.jobs) != int(row["jobs"]):
        return False
    if row["verdict"] == "mount":
        return any(isinstance(m, Bucket) for job in outcome.jobs for m in job.file_mounts.values())
    return row["field"] in outcome.ignored if row["verdict"] == "warn" else not outcome.ignored


def main(folder: Path) -> int:
    with (folder / "expected.tsv").open(newline="") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    wrong = 0
    for row in rows:
        if not agrees(outcome := outcome_of(folder / row["file"]), row):
            wrong += 1
            print(f"{row['file']}: expected {row['verdict']} {row['field']}")
            print(f"  {len(outcome.jobs)} jobs, ignored {outcome.ignored}, errors {outcome.errors}")
    print(f"{len(rows) - wrong} of {len(rows)} files as expected")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
