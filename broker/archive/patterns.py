"""Matches paths against the patterns of one ignore file, as git does.

Libraries turn each `*` into a regular expression that backtracks, which takes exponential time.
Here the text between two stars keeps the first place where it fits, since no later one is better.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

_TOKEN = re.compile(r"\\.|\[[!^]?+\]?+(?:\\.|\[:[a-z]*+:\]|[^\]])*+\]|\*+|.", re.DOTALL)
_IN_BRACKETS = re.compile(r"\[:([a-z]*+):\]|\\?(.)(?:-\\?(.))?", re.DOTALL)
_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t\n\r",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}
_KEY_LENGTH = 4
_MAX_UNINDEXED = 32


@dataclass(frozen=True)
class _Pattern:
    tokens: list[str]
    excludes: bool
    anchored: bool
    folders_only: bool

    def matches(self, path: str, name: str, is_folder: bool) -> bool:
        text = path if self.anchored else name
        if (self.folders_only and not is_folder) or len(text) < self._min_length:
            return False
        return self._regex.fullmatch(f"{text}/") is not None

    def keys(self) -> list[str]:
        """Short pieces of text that every matching path holds."""
        runs = ("".join(run) for plain, run in groupby(self.tokens, _is_plain) if plain)
        return [
            run[start : start + _KEY_LENGTH]
            for run in sorted(runs, key=len, reverse=True)
            for start in range(max(1, len(run) - _KEY_LENGTH + 1))
        ]

    @cached_property
    def _min_length(self) -> int:
        return sum(token[0] != "*" and token != "/" for token in self.tokens)

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        names: list[list[str]] = [[]]
        for token in self.tokens:
            if token in ("/", "\\/"):
                names.append([])
            else:
                names[-1].append(token)
        if names[-1] == ["**"]:
            names.append(["*"])  # At the end, ** stands for at least one name.
        parts = [None if name == ["**"] else _name_regex(name) for name in names]
        return re.compile(_joined(parts, "(?:[^/]*+/)"))


class Patterns:
    """The patterns of one file. A long file is indexed, so that a path meets few of them."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._patterns = list(filter(None, map(_parse, dict.fromkeys(reversed(list(lines))))))
        self._unindexed: list[int] = []
        self._by_key: dict[str, list[int]] = {}
        for number, pattern in enumerate(self._patterns):
            if len(self._patterns) > _MAX_UNINDEXED and (keys := pattern.keys()):
                rarest = min(keys, key=lambda key: len(self._by_key.get(key, ())))
                self._by_key.setdefault(rarest, []).append(number)
            else:
                self._unindexed.append(number)
        self._key_lengths = set(map(len, self._by_key))

    def excludes(self, path: str, is_folder: bool) -> bool | None:
        """What the last matching line says of a path below the file's folder, if any matches."""
        name = path.rpartition("/")[2]
        keys = {path[at : at + n] for n in self._key_lengths for at in range(len(path))}
        indexed = [number for key in self._by_key.keys() & keys for number in self._by_key[key]]
        for number in sorted(self._unindexed + indexed):
            if self._patterns[number].matches(path, name, is_folder):
                return self._patterns[number].excludes
        return None


def _parse(line: str) -> _Pattern | None:
    """None for a comment. To git as well, a broken pattern matches nothing."""
    text = line.rstrip()
    if (len(text) - len(text.rstrip("\\"))) % 2:
        text = line[: len(text) + 1]  # An escaped space stays.
    body = text.removeprefix("!").removesuffix("/")
    tokens = []
    for found in _TOKEN.finditer(body.removeprefix("/")):
        if (token := found[0]) in ("[", "\\"):
            return None
        tokens.append(token[:2] if token[0] == "*" else token)
    if not tokens or text.startswith("#"):
        return None
    return _Pattern(tokens, not text.startswith("!"), "/" in body, text.endswith("/"))


def _is_plain(token: str) -> bool:
    # The slashes around ** need not be in the path.
    return len(token) == 1 and token not in "*?/"


def _joined(parts: list[str | None], anything: str) -> str:
    """None is a wildcard, which stands for any number of `anything`."""
    chunks = [""]
    for part in parts:
        if part is not None:
            chunks[-1] += part
        elif chunks[-1] or len(chunks) == 1:
            chunks.append("")
    first, *rest = chunks
    middle = "".join(f"(?>{anything}*?{chunk})" for chunk in rest[:-1])
    return f"{first}{middle}{anything}*{rest[-1]}" if rest else first


def _name_regex(tokens: list[str]) -> str:
    return f"(?>{_joined([_token_regex(token) for token in tokens], '[^/]')}/)"


def _token_regex(token: str) -> str | None:
    if token[0] == "*":
        return None
    if token[0] == "[":
        return _brackets_regex(token[1:-1])
    return "[^/]" if token == "?" else re.escape(token[-1])


def _brackets_regex(inside: str) -> str:
    negated = inside[0] in "!^"
    members = []
    for name, first, last in dict.fromkeys(_IN_BRACKETS.findall(inside[negated:])):
        if first:
            members.append(f"{re.escape(first)}-{re.escape(max(first, last))}")
        elif name in _CLASSES:
            members.append(_CLASSES[name])
        else:
            return "(?!)"
    return f"(?!/)[{'^' * negated}{''.join(members)}]"
