"""Unpacks a tar stream that a pod made. Nothing in it is trusted."""

import asyncio
import os
import posixpath
import shutil
import tarfile
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from broker.errors import BrokerError, NotFound, Refused
from broker.remote.session import Sink


class Unpacked(NamedTuple):
    """Where a copy is, and what was left out of it, with the reasons."""

    path: Path
    skipped: list[str]


def contents_only(path: str) -> bool:
    """It has no name of its own to give the copy."""
    return posixpath.basename(path.rstrip("/")) in ("", ".", "..", "~")


def local_path(source: str, target: str) -> Path:
    """Where cp would put a copy of `source`."""
    local = Path(target)
    if (local.is_dir() or target.endswith("/")) and not contents_only(source):
        return local / posixpath.basename(source.rstrip("/"))
    return local


async def receive(
    send: Callable[[Sink], Awaitable[None]], target: Path, inside: str = ""
) -> Unpacked:
    """Unpacks an archive, or only a path `inside` it. A failure at its source changes nothing."""
    local = target.resolve()
    nearest = next(each for each in (local, *local.parents) if each.is_dir())
    try:
        with (
            tempfile.TemporaryDirectory(prefix=".broker-cp-", dir=nearest) as staging,
            tempfile.TemporaryFile(dir=staging) as archive,
        ):

            async def write(data: bytes) -> None:
                archive.write(data)

            await send(write)
            archive.seek(0)
            skipped = await asyncio.to_thread(unpack, archive, copy := Path(staging, "copy"))
            if inside and not (copy / inside).exists():
                raise NotFound(f"The output has no {inside} in it.")
            local.parent.mkdir(parents=True, exist_ok=True)
            merge((copy / inside).resolve() if inside else copy, local)
    except tarfile.TarError as error:
        raise Refused(f"The pod's tar sent a damaged archive: {error}.") from None
    except BrokerError:
        raise
    except OSError as error:
        raise Refused(f"{target}: {os.strerror(error.errno or 5)}") from None
    return Unpacked(target, skipped)


def unpack(stream: IO[bytes], root: Path) -> list[str]:
    """Makes `root`, from one file or from a folder called `.`. Returns what it left out."""
    links: dict[Path, str] = {}
    skipped = []
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for index, member in enumerate(archive):
            path = root if index == 0 else _inside(root, member.name)
            if member.isdir():
                path.mkdir(parents=True, exist_ok=True)
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            if member.issym():
                # Made last, so that nothing is ever written through one.
                links[path] = member.linkname
            elif member.islnk():
                _copy_hard_link(_inside(root, member.linkname), path, links)
            elif member.isreg() and (content := archive.extractfile(member)):
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)
                path.chmod(member.mode & 0o755 | 0o600)
                os.utime(path, (min(max(member.mtime, 0), 2**33),) * 2)
            else:
                skipped.append(f"{member.name}: is not a file, a folder or a link")
    return skipped + _link(root, links)


def merge(source: Path, target: Path) -> None:
    """Moves `source` to `target`, and into it where both are folders."""
    if source.is_dir() and not source.is_symlink() and target.is_dir() and not target.is_symlink():
        for each in source.iterdir():
            merge(each, target / each.name)
    else:
        source.replace(target)


def _inside(root: Path, name: str) -> Path:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts:
        raise Refused(f"The pod sent {name!r}, which is outside what was asked for.")
    return root / path


def _copy_hard_link(first: Path, path: Path, links: dict[Path, str]) -> None:
    if first in links:
        links[path] = links[first]
    else:
        shutil.copy2(first, path)


def _link(root: Path, links: dict[Path, str]) -> list[str]:
    skipped = []
    for path, target in links.items():
        parts = PurePosixPath(target).parts
        # Only a leading `..` is sure not to come after another link, and so to stay inside.
        ups = next((n for n, part in enumerate(parts) if part != ".."), len(parts))
        depth = len(path.relative_to(root).parts) - 1
        if target.startswith("/") or ".." in parts[ups:] or ups > depth or path.exists():
            skipped.append(f"{path.relative_to(root)}: links to {target}, outside the folder")
        else:
            path.symlink_to(target)
    return skipped
