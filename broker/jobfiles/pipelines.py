"""Several YAML documents to jobs that run one after another."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count
from typing import Any

from broker.jobfiles.dialect.unsupported import NO_GROUPS
from broker.jobfiles.limits import MOST_DOCUMENTS
from broker.jobfiles.raw_jobs import Draft, Flaw

_OF_GROUPS = ("execution", "primary_tasks", "termination_delay", "inter_connection")
_LONGEST_STEM = 240


def chained(found: Iterable[Draft | Flaw], file_name: str) -> Iterator[Draft | Flaw]:
    """Jobs without a name are called after the header, or else after the file."""
    documents: list[Draft] = []
    for each in found:
        if isinstance(each, Flaw) or not each.is_document:
            yield each
        elif len(documents) < MOST_DOCUMENTS:
            documents.append(each)
        else:
            raise Flaw(each.line_of(()), f"a pipeline has at most {MOST_DOCUMENTS:,} documents")
    if len(documents) < 2:
        yield from documents
        return
    group = None
    header = documents[0].fields
    if isinstance(header, dict) and header.keys() <= {"name", *_OF_GROUPS}:
        line_of = documents.pop(0).line_of
        group = header.get("name")
        for name in _OF_GROUPS:
            if header.get(name) not in (None, "serial"):
                yield Flaw(line_of((name,)), NO_GROUPS, (name,))
                break
        if not isinstance(group, str | None):
            raise Flaw(line_of(("name",)), "must be text", ("name",))
    yield from _steps(documents, group, group or file_name)


def _steps(documents: list[Draft], group: str | None, stem: str) -> Iterator[Draft]:
    written = {str(each.fields.get("name")) for each in documents if isinstance(each.fields, dict)}
    names: list[str] = []
    for place, draft in enumerate(documents, 1):
        if not isinstance(draft.fields, dict):
            yield draft
            continue
        fields: dict[str, Any] = {"name": None} | draft.fields
        name = fields["name"]
        if name is None or name in names:
            numbered = (f"{(name or stem)[:_LONGEST_STEM]}-{n}" for n in count(place))
            fields["name"] = next(each for each in numbered if each not in written)
            written.add(fields["name"])
        after = fields.get("after") or []
        if names and isinstance(after, list) and names[-1] not in after:
            fields["after"] = [*after, names[-1]]
        if group and fields.get("group") is None:
            fields["group"] = group
        if isinstance(fields["name"], str):
            names.append(fields["name"])
        yield replace(draft, fields=fields)
