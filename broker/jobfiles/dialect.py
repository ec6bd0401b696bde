"""SkyPilot's and Konduktor's spellings to our own."""

from dataclasses import dataclass

from broker.jobfiles.drafts import Draft, Flaw


@dataclass(frozen=True, slots=True)
class Translated:
    draft: Draft
    ignored: list[str]
    flaws: list[Flaw]


def translate(draft: Draft) -> Translated:
    return Translated(draft, [], [])
