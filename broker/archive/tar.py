"""A tar archive that depends on names, content and a few mode bits alone."""

import stat
import tarfile
from collections.abc import Iterable, Iterator

from broker.archive.listing import Member
from broker.errors import InvalidInput
from broker.model.uploads import PART_BYTES

# 2000-01-01. Zip files, and so wheels, cannot hold a time before 1980.
_TIME = 946_684_800


def parts_of(members: Iterable[Member]) -> Iterator[bytes]:
    buffer = bytearray()
    for piece in _pieces(members):
        buffer += piece
        while len(buffer) >= PART_BYTES:
            yield bytes(buffer[:PART_BYTES])
            del buffer[:PART_BYTES]
    if buffer:
        yield bytes(buffer)


def _pieces(members: Iterable[Member]) -> Iterator[bytes]:
    size = 0
    for member in members:
        header = _header(member)
        padding = bytes(-member.size % tarfile.BLOCKSIZE)
        yield header
        if stat.S_ISREG(member.mode):
            yield from _content(member)
        yield padding
        size += len(header) + member.size + len(padding)
    end = 2 * tarfile.BLOCKSIZE
    yield bytes(end + -(size + end) % tarfile.RECORDSIZE)


def _header(member: Member) -> bytes:
    info = tarfile.TarInfo(member.name)
    info.size, info.mtime, info.linkname = member.size, _TIME, member.link
    info.mode = 0o755 if member.mode & stat.S_IXUSR else 0o644
    if member.link:
        info.type, info.mode = tarfile.SYMTYPE, 0o777
    elif stat.S_ISDIR(member.mode):
        info.type, info.mode = tarfile.DIRTYPE, 0o755
    elif not member.mode & 0o044:
        info.mode &= 0o700  # ssh refuses a key that others can read.
    return info.tobuf(tarfile.GNU_FORMAT, "utf-8", "surrogateescape")


def _content(member: Member) -> Iterator[bytes]:
    """A file that has grown since it was listed, as a log does, is taken as far as it went."""
    left = member.size
    with member.path.open("rb") as file:
        while left:
            if not (data := file.read(min(left, PART_BYTES))):
                raise InvalidInput(f"{member.name!r} changed while it was being read. Try again")
            left -= len(data)
            yield data
