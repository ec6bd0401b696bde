"""Chooses the reader for a job file, by the file's name and its first line."""

import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import TextIO

from broker.jobfiles.files import (
    STDIN,
    checked_lines,
    count_lines_starting,
    open_text,
    require_text,
)
from broker.jobfiles.from_json import is_json_line, json_jobs, json_lines_jobs
from broker.jobfiles.from_yaml import as_pipeline, yaml_jobs
from broker.jobfiles.limits import MAX_DOCUMENT_CHARACTERS, MAX_JOB_CHARACTERS
from broker.jobfiles.raw_jobs import RawJob
from broker.model.matrix import MAX_JOBS, TOO_MANY_JOBS
from broker.model.problems import ParseError

_LIKE_JSON = re.compile(r'\s*+(\[\s*+)?\{\s*+"')
_CHUNK = MAX_JOB_CHARACTERS + 1


def raw_jobs_in(path: str) -> Iterator[RawJob | ParseError]:
    suffix = PurePath(path).suffix.lower()
    named_yaml = suffix in (".yaml", ".yml")
    with open_text(path) as stream:
        head = stream.read(_CHUNK) + stream.readline(_CHUNK)
        first_line = head.lstrip().partition("\n")[0]
        # A file that is called JSON Lines may hold indented JSON all the same.
        named_lines = suffix in (".jsonl", ".ndjson") and first_line.strip() not in ("[", "{")
        if named_lines or (not named_yaml and is_json_line(first_line)):
            if len(head) >= _CHUNK and count_lines_starting(path, b"{") > MAX_JOBS:
                raise ParseError(None, TOO_MANY_JOBS)
            yield from json_lines_jobs(checked_lines(stream, head.removesuffix("\n").split("\n")))
            return
        text = _whole(head, stream)
    if suffix == ".json" or (not named_yaml and _LIKE_JSON.match(text)):
        yield from json_jobs(text)
    else:
        yield from as_pipeline(yaml_jobs(text), "step" if path == STDIN else PurePath(path).stem)


def _whole(head: str, stream: TextIO) -> str:
    require_text(head)
    chunks, length = [head], len(head)
    while chunk := stream.read(_CHUNK):
        chunks.append(chunk)
        if (length := length + len(chunk)) > MAX_DOCUMENT_CHARACTERS:
            raise ParseError(
                None,
                f"is longer than the limit of {MAX_DOCUMENT_CHARACTERS:,} characters for YAML and "
                "JSON. Split it, or use JSON Lines",
            )
    text = "".join(chunks)
    require_text(text)
    return text
