"""Folders to upload, and what an upload holds."""

import io
import tarfile
from contextlib import closing
from pathlib import Path

from broker.archive.builder import UploadBuilder
from broker.model.job import JobSpec, uploads_of
from broker.model.uploads import open_part


def make(root: Path, files: dict) -> Path:
    root.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def pack(owner="ada", **fields):
    """The packed spec, and the members of its first upload by name."""
    with closing(UploadBuilder(owner)) as builder:
        specs = []

        def steps():
            specs.append((yield from builder.with_uploads(JobSpec(**fields))))

        list(steps())
        upload = uploads_of(specs[0])[0]
        parts = [
            open_part(builder.encrypted_part(upload, number), number, builder.key(upload))
            for number in range(upload.parts)
        ]
    with tarfile.open(fileobj=io.BytesIO(b"".join(parts))) as archive:
        return specs[0], {member.name: member for member in archive}


def files_in(folder) -> set[str]:
    return {name for name, member in pack(workdir=str(folder))[1].items() if not member.isdir()}
