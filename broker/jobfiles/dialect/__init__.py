"""SkyPilot's and Konduktor's spellings to our own. docs/start/migrating.md lists them."""

from dataclasses import dataclass

from broker.jobfiles.dialect.resources import translate_resources
from broker.jobfiles.dialect.sections import Rewrite, Section
from broker.jobfiles.dialect.task import translate_task
from broker.jobfiles.raw_jobs import RawJob
from broker.model.problems import ParseError

__all__ = ["Translated", "translate"]


@dataclass(frozen=True, slots=True)
class Translated:
    """`ignored` names the fields that were left out, such as `resources.ordered[].infra`."""

    draft: RawJob
    ignored: list[str]
    flaws: list[ParseError]


def translate(draft: RawJob) -> Translated:
    """What is not understood stays in the draft, for `judge` to report."""
    if not isinstance(draft.fields, dict):
        return Translated(draft, [], [])
    rewrite = Rewrite(draft)
    job = Section(rewrite, dict(draft.fields))
    translate_task(job)
    translate_resources(job)
    return Translated(rewrite.draft_of(job.fields), list(rewrite.ignored), rewrite.flaws)
