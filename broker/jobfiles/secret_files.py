"""Reads a secret's keys and values from a file or a folder."""

from collections.abc import Iterator
from pathlib import Path

from broker.errors import InvalidInput
from broker.jobfiles.env_files import read_env_file
from broker.jobfiles.files import STDIN, open_bytes
from broker.model.credentials import DOCKER_FILE, GCS_FILE, S3_FILES, is_aws_file
from broker.model.secrets import MAX_KEYS, MAX_SECRET_BYTES, TOO_LARGE, TOO_MANY, SecretKind

_ONE_FILE = {"git-ssh": "key", "gcs": GCS_FILE, "registry": DOCKER_FILE}


def from_file(path: str, kind: SecretKind) -> dict[str, bytes]:
    if kind in _ONE_FILE:
        return {_ONE_FILE[kind]: read_bytes(path)}
    if kind != "env" and path == STDIN:
        raise InvalidInput(f"--from-file: a secret of kind {kind} needs a file with a name.")
    name = Path(path).name
    if kind == "default":
        return {name: read_bytes(path)}
    if kind == "s3" and is_aws_file(content := read_bytes(path)):
        return {name if name in S3_FILES else "credentials": content}
    return {key: value.encode() for key, value in read_env_file(path).items()}


def from_directory(path: str, kind: SecretKind) -> dict[str, bytes]:
    folder = Path(path)
    if kind in _ONE_FILE:
        raise InvalidInput(f"A secret of kind {kind} is one file. Use --from-file.")
    values: dict[str, bytes] = {}
    size = 0
    try:
        # ~/.aws also holds caches, which a job has no use for.
        files = (f for f in folder.iterdir() if f.name in S3_FILES) if kind == "s3" else _in(folder)
        for file in files:
            content = read_bytes(str(file.absolute()))
            size += len(content)
            if size > MAX_SECRET_BYTES or len(values) == MAX_KEYS:
                raise InvalidInput(f"{path}: {TOO_LARGE if size > MAX_SECRET_BYTES else TOO_MANY}")
            if kind == "env":
                content = content.removesuffix(b"\n").removesuffix(b"\r")
            values[file.relative_to(folder).as_posix()] = content
    except OSError as error:
        raise InvalidInput(f"{error.filename}: cannot be read: {error.strerror}") from None
    return values


def read_bytes(path: str) -> bytes:
    try:
        with open_bytes(path) as raw:
            content = raw.read(MAX_SECRET_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"{path}: cannot be read: {error.strerror}") from None
    if len(content) > MAX_SECRET_BYTES:
        raise InvalidInput(f"{path}: {TOO_LARGE}")
    return content


def _in(folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if entry.is_file():
            yield entry
        elif entry.is_dir() and not entry.is_symlink():
            yield from _in(entry)
        else:
            raise InvalidInput(f"{entry}: is not a file, a folder or a link to a file")
