"""From the bytes of a kubelet's log, with timestamps, to masked lines."""

import re
from collections import deque
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache

from broker.model.logs import Line, Tail
from workers.secrets.masking import Mask

MAX_LINE = 16 * 1024
"""A longer one is split."""
MAX_TAIL_LINES = 1000
_RANK_TAIL_BYTES, _ATTEMPT_TAIL_BYTES = 64 * 1024, 1024 * 1024
_TIME_BYTES = 8
_STAMP = re.compile(rb"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d) ")


class LineSplitter:
    """Splits a log into lines. It masks first, so that no value is cut in two.

    The pieces of a long line are a nanosecond apart, which gives each a place to resume from.
    """

    def __init__(self) -> None:
        self._rest = b""
        self._time = 0
        # Of a line that is too long to wait for: what is masked and not yet a whole piece.
        self._masked: bytes | None = None
        self._hidden = 0

    def feed(self, data: bytes, mask: Mask) -> list[Line]:
        *ended, self._rest = (self._rest + data).split(b"\n")
        lines: list[Line] = []
        if ended and self._masked is not None:
            lines += self._go_on(ended.pop(0), mask, ends=True)
        times, texts = [], []
        for raw in ended:
            texts.append(self._unstamped(raw))
            times.append(self._time)
        for time, text in zip(times, mask.apply(texts), strict=True):
            if len(text) <= MAX_LINE:
                lines.append((time, text.decode(errors="replace")))
            else:
                lines += _numbered(time, _pieces(text))
        if len(self._rest) > 2 * MAX_LINE:
            text = self._unstamped(self._rest) if self._masked is None else self._rest
            lines += self._go_on(text, mask, ends=False)
        return lines

    def finish(self, mask: Mask) -> list[Line]:
        """The last line, if it has no break. Only for a log that can grow no more."""
        return self.feed(b"\n", mask) if self._rest or self._masked is not None else []

    def bar(self, mask: Mask) -> str:
        """The latest state of a progress bar on the unfinished line, if there is one."""
        # What is still being written may end in part of a secret.
        states = self._rest.split(b"\r")[1 : None if mask.is_empty else -1]
        state = next((each for each in reversed(states) if each.strip()), b"")
        return mask.apply([state])[0].decode(errors="replace")

    def _go_on(self, text: bytes, mask: Mask, *, ends: bool) -> list[Line]:
        masked, rest, self._hidden = mask.stretch(text, self._hidden, ends=ends)
        pieces, self._masked = _pieces((self._masked or b"") + masked), None
        if not ends:
            self._masked, self._rest = pieces.pop(), rest
        lines = _numbered(self._time, pieces)
        self._time += len(pieces)
        return lines

    def _unstamped(self, raw: bytes) -> bytes:
        if not (stamp := _STAMP.match(raw)):
            return raw
        self._time = _second(stamp[1], stamp[3]) + int((stamp[2] or b"").ljust(9, b"0"))
        return raw[stamp.end() :]

    @property
    def stamped(self) -> bool:
        """A kubelet that has lost a log says so in its place, with status 200 and no timestamp."""
        return bool(self._time)


class TailKeeper:
    """The last lines, within one rank's share of what an attempt may save."""

    def __init__(self, ranks: int, *, cut: bool = False) -> None:
        self._room = min(_RANK_TAIL_BYTES, _ATTEMPT_TAIL_BYTES // ranks)
        self._lines: deque[Line] = deque()
        self._size = 0
        self._cut = cut

    def add(self, lines: Sequence[Line]) -> None:
        kept = self._lines
        kept.extend(lines)
        self._size += sum(map(_cost, lines))
        while len(kept) > MAX_TAIL_LINES or (self._size > self._room and len(kept) > 1):
            self._size -= _cost(kept.popleft())
            self._cut = True

    def tail(self, problem: str = "") -> Tail:
        if self._size <= self._room:
            return Tail(list(self._lines), self._cut, problem)
        [(time, text)] = self._lines
        end = text.encode()[_TIME_BYTES - self._room :]
        return Tail([(time, end.decode(errors="ignore"))], True, problem)


def _cost(line: Line) -> int:
    return len(line[1].encode()) + _TIME_BYTES


def _pieces(text: bytes) -> list[bytes]:
    """Cut between characters."""
    pieces, start = [], 0
    while len(text) - start > MAX_LINE:
        cut = start + MAX_LINE
        while cut > start + MAX_LINE - 3 and text[cut] & 0xC0 == 0x80:
            cut -= 1
        pieces.append(text[start:cut])
        start = cut
    return [*pieces, text[start:]]


def _numbered(time: int, pieces: Sequence[bytes]) -> list[Line]:
    return [(time + place, each.decode(errors="replace")) for place, each in enumerate(pieces)]


def whole_second(time: int) -> str:
    return f"{datetime.fromtimestamp(time // 10**9, UTC):%Y-%m-%dT%H:%M:%SZ}"


@lru_cache(maxsize=64)
def _second(moment: bytes, zone: bytes) -> int:
    try:
        return int(datetime.fromisoformat((moment + zone).decode()).timestamp()) * 10**9
    except ValueError:
        return 0
