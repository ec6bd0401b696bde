"""The tar archives that a worker unpacks in a pod before the job starts."""

import tarfile
from collections.abc import AsyncIterator, Callable, Iterable
from typing import NamedTuple

from broker.errors import InvalidInput

_CHUNK = 512 * 1024


class Archive(NamedTuple):
    """`what` names it in messages, and `folder` is where it goes in the volume of files."""

    what: str
    folder: str
    read: Callable[[], AsyncIterator[bytes]]


async def folders(wanted: Iterable[str]) -> AsyncIterator[bytes]:
    """An archive of the folders to unpack in, so that the image needs no mkdir."""
    paths = [each.split("/") for each in wanted]
    names = {"/".join(path[: end + 1]) for path in paths for end in range(len(path))}
    archive = bytearray()
    for name in sorted(names):
        folder = tarfile.TarInfo(name)
        folder.type, folder.mode = tarfile.DIRTYPE, 0o755
        archive += folder.tobuf(tarfile.GNU_FORMAT, "utf-8")
    yield bytes(archive) + _end(len(archive))


async def one_file(name: str, content: bytes) -> AsyncIterator[bytes]:
    header = tarfile.TarInfo(name)
    header.size = len(content)
    yield header.tobuf(tarfile.GNU_FORMAT, "utf-8")
    for start in range(0, len(content), _CHUNK):
        yield content[start : start + _CHUNK]
    yield _end(tarfile.BLOCKSIZE + len(content))


def renamed(first_part: bytes, name: str) -> bytes:
    """A file is stored once under one name, whatever its targets call it."""
    try:
        given = tarfile.TarInfo.frombuf(first_part[: tarfile.BLOCKSIZE], "utf-8", "replace")
        header = tarfile.TarInfo(name)
        header.size, header.mode = given.size, given.mode
        return header.tobuf(tarfile.GNU_FORMAT, "utf-8") + first_part[tarfile.BLOCKSIZE :]
    except (tarfile.HeaderError, ValueError):
        raise InvalidInput("it is not a tar archive") from None


def _end(size: int) -> bytes:
    return bytes(2 * tarfile.RECORDSIZE - size % tarfile.RECORDSIZE)
