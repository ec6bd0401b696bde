"""The rules of .gitignore and .skyignore files, which say what an upload leaves out."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from broker.archive.patterns import Patterns
from broker.errors import InvalidInput
from broker.text import decode

_MAX_BYTES = 256 * 1024


class _IgnoreFile(NamedTuple):
    patterns: Patterns
    folder: str
    """With a slash at the end."""


@dataclass(frozen=True)
class IgnoreRules:
    """The rules in force in one folder, the strongest first. Paths are absolute."""

    sky: tuple[_IgnoreFile, ...] = ()
    git: tuple[_IgnoreFile, ...] = ()

    @classmethod
    def above(cls, folder: Path) -> Self:
        """The rules of the repository around the folder, unless they exclude the folder itself."""
        ancestors = [folder, *folder.parents]
        top = next((n for n, each in enumerate(ancestors) if (each / ".git").exists()), None)
        if top is None:
            return cls()
        rules = cls((), _rules_in(ancestors[top], ".git/info/exclude"))
        for depth in range(top, 0, -1):
            rules = cls((), _rules_in(ancestors[depth], ".gitignore") + rules.git)
            if rules.excludes(ancestors[depth - 1], is_folder=True):
                return cls()
        return rules

    def within(self, folder: Path) -> "IgnoreRules":
        sky, git = _rules_in(folder, ".skyignore"), _rules_in(folder, ".gitignore")
        return IgnoreRules(sky + self.sky, git + self.git)

    def excludes(self, path: Path, *, is_folder: bool) -> bool:
        text, name = path.as_posix(), path.name
        # A repository's own files change when nothing else does, and so would the upload.
        for patterns, folder in self.sky if name == ".git" else self.sky + self.git:
            if (excluded := patterns.excludes(text[len(folder) :], is_folder)) is not None:
                return excluded
        return name == ".git"


def _rules_in(folder: Path, name: str) -> tuple[_IgnoreFile, ...]:
    file = folder / name
    if not file.is_file():
        return ()
    with file.open("rb") as stream:
        content = stream.read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise InvalidInput(f"{str(file)!r} is larger than the limit of {_MAX_BYTES:,} bytes")
    text = decode(content, strict=False)
    if "\0" in text:
        raise InvalidInput(f"{str(file)!r} is not text. Save it as UTF-8")
    return (_IgnoreFile(Patterns(re.split("[\r\n]+", text)), folder.as_posix().rstrip("/") + "/"),)
