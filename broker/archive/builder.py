"""Replaces the local paths in a submission's jobs with uploads. Each path is read once.

The work is done in generators, which yield now and then so that other tasks can run.
"""

import hashlib
import logging
import os
import stat
from collections.abc import Generator
from itertools import islice
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any, NamedTuple

from broker.archive.ignoring import IgnoreRules
from broker.archive.listing import Member, check_limits, members_of
from broker.archive.tar import parts_of
from broker.errors import InvalidInput
from broker.model.job import JobSpec, to_spec
from broker.model.targets import target_of
from broker.model.uploads import (
    MAX_PARTS,
    MAX_UPLOAD_FILES,
    Upload,
    compress_part,
    encrypt_part,
    id_of,
    key_of,
    local_path,
)

_IN_MEMORY_BYTES = 8 * 1024 * 1024
_MAX_WARNINGS = 10
_LISTED_AT_ONCE = 200

_log = logging.getLogger("broker")


class ArchiveError(InvalidInput):
    """A path cannot be uploaded. Every other job of the sweep would get the same error."""


class _Archive(NamedTuple):
    key: bytes
    offsets: list[int]
    """Where each compressed part starts in the spool, and where the last one ends."""


class UploadBuilder:
    """Archives local paths, and keeps the archives until they are sent.

    In a `dry_run`, a path may be absent: a job file is often checked before its files are built.
    """

    def __init__(self, owner: str, *, dry_run: bool = False) -> None:
        self._owner = owner
        self._dry_run = dry_run
        self._spool = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 (see `close`)
        self._archives: dict[str, _Archive] = {}
        self._by_path: dict[tuple[Path, bool], Upload] = {}
        self._last: tuple[object, dict[str, Any]] = (None, {})
        self._warnings = 0

    def close(self) -> None:
        self._spool.close()

    def key(self, upload: Upload) -> bytes | None:
        """None if it was not built here, as with a job that is being retried."""
        archive = self._archives.get(upload.upload)
        return archive.key if archive else None

    def encrypted_part(self, upload: Upload, number: int) -> bytes:
        key, offsets = self._archives[upload.upload]
        self._spool.seek(offsets[number])
        return encrypt_part(self._spool.read(offsets[number + 1] - offsets[number]), number, key)

    def with_uploads(self, spec: JobSpec) -> Generator[None, None, JobSpec]:
        if spec.workdir is None and not spec.file_mounts:
            return spec
        # Most jobs are like the one before.
        if self._last[0] != (written := (spec.workdir, spec.file_mounts)):
            self._last = (written, (yield from self._fields(spec)))
        return spec.model_copy(update=self._last[1])

    def _fields(self, spec: JobSpec) -> Generator[None, None, dict[str, Any]]:
        workdir = spec.workdir
        if isinstance(workdir, str):
            if not local_path(workdir):
                raise InvalidInput("workdir: is a URL. For git, write `workdir: {url: URL}`")
            workdir = yield from self._upload("workdir", workdir)
        mounts: dict[str, object] = {}
        for target, source in spec.file_mounts.items():
            field = f"file_mounts.{target}"
            if path := local_path(source):
                source = yield from self._upload(field, path)
                if source.file and _names_a_folder(field, target):
                    target = f"{target.rstrip('/')}/{Path(path).name}"
                    to_spec({"file_mounts": {target: source}})  # Not every name will do in a pod.
            if target in mounts:
                raise InvalidInput(f"{field}: another entry leads to the same place")
            mounts[target] = source
        return {"workdir": workdir, "file_mounts": mounts}

    def _upload(self, field: str, written: str) -> Generator[None, None, Upload]:
        # Path.expanduser raises where there is no home, as in some containers.
        path = Path(os.path.realpath(os.path.expanduser(written)))  # noqa: PTH111
        source = (path, field == "workdir")
        if source not in self._by_path and self._dry_run and not os.path.lexists(path):
            self._warn(f"{field!r} names {str(path)!r}, which must exist when the job is submitted")
            self._by_path[source] = Upload(upload=id_of("", os.fsencode(path)), parts=1)
        if source not in self._by_path:
            try:
                self._by_path[source] = yield from self._archive(*source)
            except InvalidInput as error:
                raise ArchiveError(f"{field}: {error}") from None
            except OSError as error:
                cause = f"cannot read {str(error.filename or path)!r}: {error.strerror}"
                raise ArchiveError(f"{field}: {cause}") from None
        return self._by_path[source]

    def _archive(self, path: Path, is_workdir: bool) -> Generator[None, None, Upload]:
        members = yield from self._members(path, is_workdir)
        check_limits(members)
        content, offsets = hashlib.sha256(), [self._spool.seek(0, os.SEEK_END)]
        for part in parts_of(members):
            if len(offsets) > MAX_PARTS:
                raise InvalidInput(
                    "the archive, with the names of its files, is too large to upload"
                )
            content.update(part)
            offsets.append(offsets[-1] + self._spool.write(compress_part(part)))
            yield
        key = key_of(self._owner, content.digest())
        upload = Upload(upload=id_of(self._owner, key), parts=len(offsets) - 1, file=path.is_file())
        self._archives.setdefault(upload.upload, _Archive(key, offsets))
        return upload

    def _members(self, path: Path, is_workdir: bool) -> Generator[None, None, list[Member]]:
        status = path.stat()
        if stat.S_ISREG(status.st_mode) and not is_workdir:
            member = Member(path.name, path, status.st_mode, status.st_size)
            check_limits([member])
            return [member._replace(name="file")]
        if not stat.S_ISDIR(status.st_mode):
            raise InvalidInput(f"{str(path)!r} is not a {'' if is_workdir else 'file or '}folder")
        # What a repository ignores is often the very data that file_mounts is there to bring.
        found = members_of(
            path, IgnoreRules.above(path) if is_workdir else IgnoreRules(), self._warn
        )
        members: list[Member] = []
        while len(members) <= MAX_UPLOAD_FILES and (more := list(islice(found, _LISTED_AT_ONCE))):
            members += more
            yield
        return members

    def _warn(self, message: str) -> None:
        self._warnings += 1
        if self._warnings <= _MAX_WARNINGS:
            _log.warning("Warning: %s", message)
        elif self._warnings == _MAX_WARNINGS + 1:
            _log.warning("Warning: there are more warnings of this kind, which are not shown")


def _names_a_folder(field: str, target: str) -> bool:
    try:
        return target.endswith("/") or not target_of(target).parts
    except ValueError as error:
        raise InvalidInput(f"{field}: {error}") from None
