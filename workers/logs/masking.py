"""Finding secret values in a job's output."""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator

MASK = b"***"
# Anything shorter is no secret, and masking it would wreck the log.
_SHORTEST_VALUE, _SHORTEST_PART = 4, 8
# A file of more lines is only found line by line, or every log would be searched for each.
_MOST_PARTS = 200
_LONGEST_NEEDLE = 8192
_ASSIGNED = re.compile(rb"""[=:]\s*["']?([^\s"']{16,})""")


class Mask:
    def __init__(self, values: Iterable[bytes] = ()) -> None:
        self._needles: set[bytes] = set()
        self._lines: set[bytes] = set()
        for value in values:
            parts = set(_parts(value))
            (self._needles if len(parts) <= _MOST_PARTS else self._lines).update(parts)
        self.reach = max(map(len, self._needles), default=0)

    def apply(self, lines: list[bytes]) -> list[bytes]:
        if self._lines:
            lines = [MASK if line.strip() in self._lines else line for line in lines]
        whole = b"\n".join(lines) if self._needles else b""
        found = [needle for needle in self._needles if needle in whole]
        return [_covered(line, found) for line in lines] if found else lines

    def safe_cut(self, text: bytes, wanted: int) -> int:
        """A place from `wanted` on that splits no value, if `text` goes on for `reach` more."""
        near = [each for each in self._needles if each in text[: wanted + self.reach]]
        for start, end in _spans(text, near):
            if start < wanted < end:
                return end
        return wanted


def _parts(value: bytes) -> Iterator[bytes]:
    """Lines are masked one by one, so no part holds a line break."""
    lines = [line.strip() for line in value.strip().splitlines()]
    if len(value.strip()) < _SHORTEST_VALUE:
        return
    for line in lines:
        if len(lines) == 1 or len(line) >= _SHORTEST_PART:
            yield from _pieces(line)
        if len(lines) > 1:
            yield from (each for found in _ASSIGNED.findall(line) for each in _pieces(found))
    if _SHORTEST_PART <= len(value) <= _LONGEST_NEEDLE // 2:
        # Without the last group, which depends on what follows the value.
        yield b64encode(value[: len(value) // 3 * 3])


def _pieces(line: bytes) -> Iterator[bytes]:
    for start in range(0, len(line), _LONGEST_NEEDLE):
        yield line[max(min(start, len(line) - _LONGEST_NEEDLE), 0) :][:_LONGEST_NEEDLE]


def _spans(text: bytes, needles: Iterable[bytes]) -> list[tuple[int, int]]:
    """In order, and joined where they touch."""
    found = []
    for needle in needles:
        start = text.find(needle)
        while start >= 0:
            found.append((start, start + len(needle)))
            start = text.find(needle, start + max(len(needle) // 2, 1))
    joined: list[tuple[int, int]] = []
    for start, end in sorted(found):
        if joined and start <= joined[-1][1]:
            start, end = joined[-1][0], max(end, joined.pop()[1])
        joined.append((start, end))
    return joined


def _covered(line: bytes, needles: list[bytes]) -> bytes:
    kept, place = [], 0
    for start, end in _spans(line, needles):
        kept.append(line[place:start])
        place = end
    return MASK.join([*kept, line[place:]])
