"""The rules of .gitignore and .skyignore files, which say what an upload leaves out."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from broker.errors import InvalidInput
from broker.text import decode

_MAX_BYTES = 256 * 1024
# pathspec also matches everything below a match, where git asks afresh for each file. So patterns
# and paths both get this last segment, which no file can be called.
_END = "/\0"


@dataclass(frozen=True, slots=True)
class _Rule:
    match: Callable[[str], object]
    excludes: bool
    folder: str
    """The folder of its ignore file, with a slash at the end."""
    anchored: bool
    folders_only: bool

    def matches(self, path: str, name: str, is_folder: bool) -> bool:
        if self.folders_only and not is_folder:
            return False
        return self.match((path[len(self.folder) :] if self.anchored else name) + _END) is not None


@dataclass(frozen=True)
class IgnoreRules:
    """The rules in force in one folder, the strongest first. Paths are absolute."""

    sky: tuple[_Rule, ...] = ()
    git: tuple[_Rule, ...] = ()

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
        # pathspec's ** stops at a line feed. No pattern can hold either kind of line break.
        text = path.as_posix().replace("\n", "\r")
        name = text.rpartition("/")[2]
        # A repository's own files change when nothing else does, and so would the upload.
        for rule in self.sky if name == ".git" else self.sky + self.git:
            if rule.matches(text, name, is_folder):
                return rule.excludes
        return name == ".git"


def _rules_in(folder: Path, name: str) -> tuple[_Rule, ...]:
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
    base = folder.as_posix().rstrip("/") + "/"
    rules = (_rule(line, base) for line in reversed(re.split("[\r\n]+", text)))
    return tuple(filter(None, rules))


def _rule(line: str, folder: str) -> _Rule | None:
    # Slow to import, and most submissions never need it.
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    line = line if line.endswith("\\ ") else line.rstrip()
    body = line.removesuffix("/")
    # At the end of a pattern, /** stands for at least one segment. Before _END it could be none.
    glob = f"{body}/*" if body.endswith("/**") else body
    try:
        pattern = GitIgnoreSpecPattern(glob + _END)
    except (ValueError, re.error):
        return None  # To git as well, a broken pattern matches nothing.
    if pattern.include is None:
        return None
    return _Rule(pattern.match_file, pattern.include, folder, "/" in body, body != line)
