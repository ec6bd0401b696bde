"""Lists the files of an upload. Only ignore files are read, so too much is refused quickly."""

import heapq
import os
import stat
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from broker.archive.ignoring import IgnoreRules
from broker.errors import InvalidInput
from broker.model.uploads import MAX_UPLOAD_BYTES, MAX_UPLOAD_FILES

_MAX_SHOWN = 5
_ADVICE = "List what the job does not need in .skyignore, and keep data in a bucket or a volume"


class Member(NamedTuple):
    """One entry of an archive. `name` is its path there, and `mode` is as stat gives it."""

    name: str
    path: Path
    mode: int
    size: int = 0
    link: str = ""


def members_of(root: Path, rules: IgnoreRules, warn: Callable[[str], None]) -> Iterator[Member]:
    """Each folder before what is in it, in an order that depends on names alone."""
    pending = [("", root, rules)]
    while pending:
        prefix, folder, rules = pending.pop()
        rules = rules.within(folder)
        with os.scandir(folder) as found:
            entries = sorted(found, key=lambda entry: os.fsencode(entry.name))
        for entry in entries:
            name, path = prefix + entry.name, folder / entry.name
            if rules.excludes(path, is_folder=entry.is_dir(follow_symlinks=False)):
                continue
            status = entry.stat(follow_symlinks=False)
            if stat.S_ISDIR(status.st_mode):
                pending.append((f"{name}/", path, rules))
                yield Member(name, path, status.st_mode)
            elif stat.S_ISREG(status.st_mode):
                yield Member(name, path, status.st_mode, status.st_size)
            elif not stat.S_ISLNK(status.st_mode):
                warn(f"left out {str(path)!r}, which is not a file, a folder or a link")
            elif link := _link_inside(path, root):
                yield Member(name, path, status.st_mode, link=link)
            else:
                warn(f"left out {str(path)!r}, which links to something outside the folder")


def check_limits(members: list[Member]) -> None:
    """There may be one more than the limit, where the listing was cut short."""
    cut = len(members) > MAX_UPLOAD_FILES
    size = sum(each.size for each in members)
    if size > MAX_UPLOAD_BYTES:
        largest = heapq.nlargest(_MAX_SHOWN, members, key=lambda each: each.size)
        listed = ", ".join(f"{each.name!r} ({each.size:,} bytes)" for each in largest if each.size)
        raise InvalidInput(
            f"holds {'over ' * cut}{size:,} bytes, and the limit is {MAX_UPLOAD_BYTES:,}. "
            f"The largest files: {listed}. {_ADVICE}"
        )
    if cut:
        counts = Counter(each.name.split("/")[0] if "/" in each.name else "." for each in members)
        listed = ", ".join(
            f"{name!r} ({count:,})" for name, count in counts.most_common(_MAX_SHOWN)
        )
        raise InvalidInput(
            f"holds more than the limit of {MAX_UPLOAD_FILES:,} files and folders. "
            f"The fullest folders so far: {listed}. {_ADVICE}"
        )


def _link_inside(link: Path, root: Path) -> str | None:
    """The straight way to where it leads, since `..` after another link could lead anywhere."""
    end = Path(os.path.realpath(link))
    if not end.is_relative_to(root):
        return None
    return Path(os.path.relpath(end, link.parent)).as_posix()
