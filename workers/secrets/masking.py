"""Finding secret values in a job's output."""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator

MASK = b"***"
# Anything shorter is no secret, and masking it would wreck the log.
_MIN_VALUE, _MIN_PART = 4, 8
# Each needle is a pass over the log. Files that do not fit are found only as whole lines.
MAX_FILE_NEEDLES = 1000
_MAX_NEEDLE = 8192
_ASSIGNED = re.compile(rb"""[=:]\s*["']?([^\s"']{16,})""")


class Mask:
    """Replaces secret values in a log with asterisks."""

    def __init__(self, values: Iterable[bytes] = ()) -> None:
        self._needles: set[bytes] = set()
        self._lines: set[bytes] = set()
        room = MAX_FILE_NEEDLES
        for value in sorted(set(values), key=lambda each: (len(each), each)):
            lines, others = _parts(value)
            if len(lines) == 1:
                self._search_for(lines.pop(), _encoded(value))
            elif lines:
                others.add(_encoded(value))
            if len(lines) + len(others) <= room:
                room -= len(lines) + len(others)
                self._search_for(*lines, *others)
            else:
                self._lines |= lines | others
                self._search_for(*(each for each in lines if len(each) > _MAX_NEEDLE))
        self._lines.discard(b"")
        self._reach = max(map(len, self._needles), default=0)

    @property
    def is_empty(self) -> bool:
        return not (self._needles or self._lines)

    def apply(self, lines: list[bytes]) -> list[bytes]:
        if self._lines:
            lines = [MASK if line.strip() in self._lines else line for line in lines]
        if not (self._needles and lines):
            return lines
        # No needle holds a line break.
        return self.stretch(b"\n".join(lines), 0, ends=True)[0].split(b"\n")

    def is_part(self, word: bytes) -> bool:
        """Whether it lies within a value, which `apply` would not notice."""
        return any(word in each for each in (*self._needles, *self._lines))

    def stretch(self, text: bytes, hidden: int, *, ends: bool) -> tuple[bytes, bytes, int]:
        """Masks a stretch of a long line, whose first `hidden` bytes a mask already stands for.

        Unless it `ends` there, the last bytes could start a value. They are returned apart, with
        their own `hidden`, to begin the next stretch.
        """
        limit = len(text) if ends else max(len(text) - self._reach, 0)
        kept, place = [], hidden
        for start, end in sorted(self._spans(text)):
            if start >= limit:
                break
            if start >= place:
                kept.append(text[place:start])
            place = max(place, end)
        return MASK.join([*kept, text[place:limit]]), text[limit:], max(place - limit, 0)

    def _search_for(self, *parts: bytes) -> None:
        for part in parts:
            last = max(len(part) - _MAX_NEEDLE, 0)
            starts = range(0, len(part), _MAX_NEEDLE)
            self._needles.update(part[min(each, last) :][:_MAX_NEEDLE] for each in starts)

    def _spans(self, text: bytes) -> Iterator[tuple[int, int]]:
        for needle in self._needles:
            start = text.find(needle)
            while start >= 0:
                yield start, start + len(needle)
                # Not byte by byte, which a value that repeats itself would make quadratic.
                start = text.find(needle, start + len(needle) // 2)


def _parts(value: bytes) -> tuple[set[bytes], set[bytes]]:
    """Its lines, and what they assign to names."""
    if len(value.strip()) < _MIN_VALUE:
        return set(), set()
    lines = {line.strip() for line in value.strip().splitlines()}
    assigned = {found for line in lines for found in _ASSIGNED.findall(line)}
    return {each for each in lines if len(lines) == 1 or len(each) >= _MIN_PART}, assigned


def _encoded(value: bytes) -> bytes:
    """Without the last group, which depends on what follows the value."""
    fits = _MIN_PART <= len(value) <= _MAX_NEEDLE // 2
    return b64encode(value[: len(value) // 3 * 3]) if fits else b""
