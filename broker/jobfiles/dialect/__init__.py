"""Translates SkyPilot's and Konduktor's job fields, which docs/start/migrating.md lists."""

from dataclasses import dataclass

from broker.jobfiles.dialect.resources import translate_resources
from broker.jobfiles.dialect.sections import Rewrite, Section
from broker.jobfiles.dialect.task import translate_task
from broker.jobfiles.raw_jobs import RawJob
from broker.model.problems import ParseError

__all__ = ["Translation", "translate"]


@dataclass(frozen=True, slots=True)
class Translation:
    """A raw job in our own fields, and what could not be translated.

    `ignored` says why each field was left out, by names such as `resources.ordered[].infra`.
    """

    raw_job: RawJob
    ignored: dict[str, str]
    errors: list[ParseError]


def translate(raw_job: RawJob) -> Translation:
    """A field that is not understood stays in the job, for `validate_job` to report."""
    if not isinstance(raw_job.fields, dict):
        return Translation(raw_job, {}, [])
    rewrite = Rewrite(raw_job)
    job = Section(rewrite, dict(raw_job.fields))
    translate_task(job)
    translate_resources(job)
    return Translation(rewrite.raw_job_of(job.fields), rewrite.ignored, rewrite.errors)
