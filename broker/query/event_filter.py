"""Which events a reader wants."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

from broker.errors import InvalidInput
from broker.model.problems import suggestion
from broker.model.records import STATES, Event
from broker.model.tags import checked_tags, has_tags

_JOB_TYPES = [*(f"job.{state}" for state in STATES[1:]), "job.progress"]


@dataclass(frozen=True)
class EventFilter:
    """An event must match all that is given. `owner` and each of `types` may be a pattern."""

    owner: str | None
    group: str | None
    types: Collection[str]
    tags: Mapping[str, str]

    @classmethod
    def of(
        cls,
        owner: str | None,
        group: str | None,
        types: str | Collection[str] | None,
        tags: Mapping[str, object] | None,
    ) -> Self:
        """A misspelt type must not make a service wait for ever."""
        wanted = [types] if isinstance(types, str) else list(types or ())
        for each in wanted:
            is_of_jobs = each.startswith("job.") or not {".", "*"} & set(each)
            if is_of_jobs and not any(fnmatchcase(known, each) for known in _JOB_TYPES):
                hint = suggestion(each, _JOB_TYPES) or "."
                raise InvalidInput(f"There is no type of event {each[:80]!r}{hint}")
        return cls(owner, group, wanted, checked_tags(tags))

    def accepts(self, event: Event) -> bool:
        return (
            (self.owner is None or _matches(event.owner, self.owner))
            and self.group in (None, event.group)
            and (not self.types or any(fnmatchcase(event.type, each) for each in self.types))
            and has_tags(event.tags, self.tags)
        )


def _matches(owner: str | None, pattern: str) -> bool:
    return owner is not None and (owner == pattern or fnmatchcase(owner, pattern))
