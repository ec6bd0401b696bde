"""The record of an artifact. Its bytes are kept in encrypted parts, as an upload's are."""

from collections.abc import Mapping

from broker.model.base import Record

KEPT = "kept:"
"""In `artifacts:ID`, what comes before the name of an artifact that was written to its end."""


class PackedOutput(Record):
    """Which output an artifact is. It is a tar archive of one file, or of a folder as `.`."""

    path: str
    """As the job names it."""
    is_folder: bool
    attempt: int
    rank: int


class Artifact(Record):
    """Bytes that are kept of a job, under a name. One with no `output` is a whole log."""

    job: str
    name: str
    owner: str
    output: PackedOutput | None = None
    size: int
    """Before compression."""
    parts: int
    copy_id: str
    """New for each write, so that a stale writer never touches another's parts."""
    in_bucket: bool
    keys: dict[str, str]
    """Its encryption key, sealed for each context whose worker can read it."""
    readers_key: str
    """The same key, as `for_readers` stores it."""


def log_name(attempt: int, rank: int) -> str:
    return f"log:{attempt}:{rank}"


def output_name(attempt: int, rank: int, number: int) -> str:
    return f"output:{attempt}:{rank}:{number:02}"


def artifacts_in(fields: Mapping[str, str]) -> list[Artifact]:
    """From the hash `artifacts:ID`."""
    kept = (record for field, record in sorted(fields.items()) if field.startswith(KEPT))
    return [Artifact.model_validate_json(record) for record in kept]
