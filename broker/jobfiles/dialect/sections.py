"""Edits a raw job's maps, and records which fields were moved, ignored and refused."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from broker.jobfiles.raw_jobs import RawJob
from broker.model.problems import ParseError, Path, format_path


class Ignored(NamedTuple):
    """Why a field is left out with a warning. `why` can follow the word "since"."""

    why: str


UnsupportedFields = Mapping[str, str | Ignored]
"""For each field, why it is refused, or why it is ignored."""


@dataclass(slots=True)
class Rewrite:
    """The record of one job's translation. `origins` has each moved field's path in the file."""

    original: RawJob
    origins: dict[Path, Path] = field(default_factory=dict)
    ignored: dict[str, str] = field(default_factory=dict)
    errors: list[ParseError] = field(default_factory=list)

    def written_as(self, path: Path) -> Path:
        for end in range(len(path), 0, -1):
            if origin := self.origins.get(path[:end]):
                return origin + path[end:]
        return path

    def raw_job_of(self, fields: dict[str, Any]) -> RawJob:
        line_of = self.original.line_of
        if not self.origins:
            return RawJob(fields, line_of)
        return RawJob(fields, lambda path: line_of(self.written_as(path)), self.written_as)


@dataclass(slots=True)
class Section:
    """One map of a job. It is a copy, since jobs that share an anchor share their maps."""

    rewrite: Rewrite
    fields: dict[str, Any]
    path: Path = ()

    def enter(self, name: str) -> "Section | None":
        if not isinstance(inner := self.fields.get(name), dict):
            return None
        self.fields[name] = dict(inner)
        return Section(self.rewrite, self.fields[name], (*self.path, name))

    def maps(self) -> Iterator["Section"]:
        return filter(None, map(self.enter, list(self.fields)))

    def items_of(self, name: str) -> list["Section"]:
        if not isinstance(items := self.fields.get(name), list):
            return []
        items = self.fields[name] = [dict(v) if isinstance(v, dict) else v for v in items]
        return [
            Section(self.rewrite, item, (*self.path, name, index))
            for index, item in enumerate(items)
            if isinstance(item, dict)
        ]

    def drop_if_empty(self, name: str) -> None:
        if self.fields.get(name) in (None, {}):
            self.fields.pop(name, None)

    def move(self, name: str, target: "Section", new_name: str, value: object = None) -> None:
        """The field goes by a new name, and with `value` if that is given."""
        written = self.fields.pop(name, None)
        if written is None:
            return
        value = written if value is None else value
        new_path = (*target.path, new_name)
        if target.fields.get(new_name) is None:
            target.fields[new_name] = value
            self.rewrite.origins[new_path] = self._written(name)
        elif target.fields[new_name] != value:
            other = format_path(target._written(new_name))
            self.report(name, f"sets the same thing as {other}. Give one of them")

    def ignore(self, name: str, ignored: Ignored) -> None:
        if self.fields.pop(name, None) is not None:
            parts = ("[]" if isinstance(p, int) else f".{p}" for p in self._written(name))
            self.rewrite.ignored["".join(parts).removeprefix(".")] = ignored.why

    def refuse(self, name: str, why: str) -> None:
        if self.fields.pop(name, None) is not None:
            self.report(name, why)

    def drop_unsupported(self, unsupported: UnsupportedFields) -> None:
        for name in [name for name in self.fields if name in unsupported]:
            if isinstance(why := unsupported[name], Ignored):
                self.ignore(name, why)
            else:
                self.refuse(name, why)

    def refuse_the_rest(self, known: str) -> None:
        for name in self.fields:
            self.report(name, f"unknown field. This map takes only {known}")

    def report(self, name: str, message: str) -> None:
        path = self._written(name)
        self.rewrite.errors.append(ParseError(self.rewrite.original.line_of(path), message, path))

    def _written(self, name: str) -> Path:
        return self.rewrite.written_as((*self.path, name))
