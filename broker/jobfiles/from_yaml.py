"""Reads raw jobs from YAML: one job, a list of jobs, or several documents that form a pipeline."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count
from typing import Any

import yaml

from broker.jobfiles.dialect.unsupported import NO_GROUPS
from broker.jobfiles.limits import MAX_DOCUMENTS, MAX_JOB_CHARACTERS
from broker.jobfiles.raw_jobs import RawJob
from broker.model.matrix import MAX_JOBS, TOO_MANY_JOBS
from broker.model.problems import ParseError
from broker.yaml_reader import YamlReader

_OF_GROUPS = ("execution", "primary_tasks", "termination_delay", "inter_connection")
_MAX_STEM = 240
_MAX_UNCHECKED_CHARACTERS = 256 * 1024
_MIXED = "several YAML documents are a pipeline, in which each is one job and none is a list"


def yaml_jobs(text: str) -> Iterator[RawJob | ParseError]:
    """Each document, or each item of the only document if that is a list."""
    reader = YamlReader(text, max_size=MAX_JOB_CHARACTERS)
    is_list = False
    for index, document in enumerate(reader.documents()):
        is_list |= isinstance(document, yaml.SequenceStartEvent)
        if index and is_list:
            raise ParseError(reader.line_of(document), _MIXED)
        # An item that is an alias is short to write, and as slow to check as any other job.
        if is_list and text.count("\n- ") + text.startswith("- ") > MAX_JOBS:
            raise ParseError(None, TOO_MANY_JOBS)
        for start in reader.items() if is_list else [document]:
            job = reader.read(start)
            yield from reader.take_errors()
            yield RawJob(job.value, job.line_of, is_document=not is_list, size=job.size)


def as_pipeline(
    found: Iterable[RawJob | ParseError], file_name: str
) -> Iterator[RawJob | ParseError]:
    """Jobs without a name are called after the header, or else after the file."""
    documents: list[RawJob] = []
    size = 0
    for each in found:
        if isinstance(each, ParseError) or not each.is_document:
            yield each
        elif len(documents) < MAX_DOCUMENTS:
            documents.append(each)
            # The documents are held until all their names are known. Wrong ones must not pile up.
            if (size := size + each.size) > _MAX_UNCHECKED_CHARACTERS and len(documents) > 1:
                yield _preview(each)
        else:
            raise ParseError(
                each.line_of(()), f"a pipeline has at most {MAX_DOCUMENTS:,} documents"
            )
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
                yield ParseError(line_of((name,)), NO_GROUPS, (name,))
                break
        if not isinstance(group, str | None):
            raise ParseError(line_of(("name",)), "must be text", ("name",))
    yield from _steps(documents, group, group or file_name)


def _preview(document: RawJob) -> RawJob:
    fields = document.fields
    if isinstance(fields, dict):
        fields = fields | {"after": fields.get("after") or None}
    return replace(document, fields=fields, preview=True, follows=True)


def _steps(documents: list[RawJob], group: str | None, stem: str) -> Iterator[RawJob]:
    written = {str(each.fields.get("name")) for each in documents if isinstance(each.fields, dict)}
    names: list[str] = []
    # The last step with no condition and all steps since, each with its `when`.
    recent: dict[str, object] = {}
    for index, raw_job in enumerate(documents, 1):
        if not isinstance(raw_job.fields, dict):
            yield raw_job
            continue
        fields: dict[str, Any] = {"name": None} | raw_job.fields
        name = fields["name"]
        if name is None or name in names:
            numbered = (f"{(name or stem)[:_MAX_STEM]}-{n}" for n in count(index))
            fields["name"] = next(each for each in numbered if each not in written)
            written.add(fields["name"])
        after, when = fields.get("after") or [], fields.get("when") or "success"
        if names and isinstance(after, list) and names[-1] not in after:
            fields["after"] = [*after, *(n for n in _awaited(recent, when) if n not in after)]
        if group and fields.get("group") is None:
            fields["group"] = group
        if isinstance(fields["name"], str):
            names.append(fields["name"])
            recent = ({} if when == "success" else recent) | {fields["name"]: when}
        yield replace(raw_job, fields=fields, follows=index > 1)


def _awaited(recent: dict[str, object], when: object) -> list[str]:
    """A cleanup must not hide a failure from later steps, nor a skipped handler hold them back."""
    return [name for name, its in recent.items() if (when, its) != ("success", "failure")]
