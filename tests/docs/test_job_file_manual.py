import re

from broker import JobSpec, Resources
from broker.jobfiles import limits
from broker.model.job import MAX_JOB_BYTES
from broker.model.matrix import MAX_JOBS
from tests.support.checkout import ROOT

MANUAL = (ROOT / "docs/reference/job-file.md").read_text()


def test_the_examples_are_valid(read):
    examples = re.findall(r"```(yaml|jsonl)\n(.*?)```", MANUAL, re.DOTALL)
    assert [len(read(text, f"job.{form}")) for form, text in examples] == [1, 1, 1, 2, 2, 2]


def test_every_field_and_limit_is_stated():
    for field in JobSpec.model_fields | Resources.model_fields:
        assert f"`{field}`" in MANUAL
    ours = [value for name, value in vars(limits).items() if name.startswith("MAX_")]
    for limit in [*ours, MAX_JOB_BYTES]:
        assert f" {limit:,}" in MANUAL
    assert f" {MAX_JOBS:,}" in (ROOT / "docs/jobs/submitting.md").read_text()
