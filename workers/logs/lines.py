"""From the bytes of a kubelet's log, with timestamps, to masked lines."""

import re
from collections import deque
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache

from broker.model.logs import Line, Tail
from workers.logs.masking import Mask

LONGEST_LINE = 16 * 1024
"""A longer one is split."""
MOST_TAIL_LINES = 1000
_RANK_TAIL_BYTES, _ATTEMPT_TAIL_BYTES = 64 * 1024, 1024 * 1024
_STAMP = re.compile(rb"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d) ")


class LineSplitter:
    def __init__(self) -> None:
        self._rest = b""
        self._time = 0
        self._mid_line = False

    def feed(self, data: bytes, mask: Mask) -> list[Line]:
        """No data is the end of the log."""
        *ended, self._rest = (self._rest + data).split(b"\n")
        if not data and self._rest:
            ended, self._rest = [self._rest], b""
        times: list[int] = []
        texts: list[bytes] = []
        for raw in ended:
            pieces, last = self._pieces(raw, mask, 0)
            texts += [*pieces, last]
            times += [self._time] * (len(pieces) + 1)
            self._mid_line = False
        if len(self._rest) > 2 * LONGEST_LINE + mask.reach:
            pieces, self._rest = self._pieces(self._rest, mask, LONGEST_LINE + mask.reach)
            texts += pieces
            times += [self._time] * len(pieces)
            self._mid_line = True
        masked = (text.decode(errors="replace") for text in mask.apply(texts))
        return list(zip(times, masked, strict=True))

    def _pieces(self, text: bytes, mask: Mask, spare: int) -> tuple[list[bytes], bytes]:
        if not self._mid_line and (stamp := _STAMP.match(text)):
            self._time = _second(stamp[1], stamp[3]) + int((stamp[2] or b"").ljust(9, b"0"))
            text = text[stamp.end() :]
        pieces = []
        while len(text) > LONGEST_LINE + spare:
            cut = LONGEST_LINE
            while cut > LONGEST_LINE - 3 and text[cut] & 0xC0 == 0x80:
                cut -= 1
            cut = mask.safe_cut(text[: 2 * LONGEST_LINE + mask.reach], cut)
            pieces.append(text[:cut])
            text = text[cut:]
        return pieces, text

    @property
    def stamped(self) -> bool:
        """A kubelet that has lost a log says so in its place, with status 200 and no timestamp."""
        return bool(self._time)


class TailKeeper:
    """The last lines, within one rank's share of what an attempt may save."""

    def __init__(self, ranks: int) -> None:
        self._room = min(_RANK_TAIL_BYTES, _ATTEMPT_TAIL_BYTES // ranks)
        self._lines: deque[Line] = deque()
        self._size = 0
        self._cut = False

    def add(self, lines: Sequence[Line]) -> None:
        kept = self._lines
        kept.extend(lines)
        self._size += sum(len(text.encode()) for _, text in lines)
        while len(kept) > MOST_TAIL_LINES or (self._size > self._room and len(kept) > 1):
            self._size -= len(kept.popleft()[1].encode())
            self._cut = True

    def tail(self, problem: str = "") -> Tail:
        if self._size <= self._room:
            return Tail(list(self._lines), self._cut, problem)
        [(time, text)] = self._lines
        return Tail([(time, text.encode()[-self._room :].decode(errors="ignore"))], True, problem)


def whole_second(time: int) -> str:
    return f"{datetime.fromtimestamp(time // 10**9, UTC):%Y-%m-%dT%H:%M:%SZ}"


@lru_cache(maxsize=64)
def _second(moment: bytes, zone: bytes) -> int:
    try:
        return int(datetime.fromisoformat((moment + zone).decode()).timestamp()) * 10**9
    except ValueError:
        return 0
