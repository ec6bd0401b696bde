"""A log's lines, a cursor among them, and the tail that is saved when a pod ends."""

import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import orjson
from nacl.signing import SigningKey

from broker.model.readers import for_readers, open_as

Line = tuple[int, str]
"""Unix nanoseconds by the node's clock, and the text without its line break."""

MAX_ENDING = 256
"""The characters by which a position in a long line is found again."""
# A line is split into pieces of 16 KB, and a character takes up to 4 bytes.
_MIN_PIECE = 4095


@dataclass
class Cursor:
    """A position in a log: after `count` lines, from the first that has the latest `time`.

    A kubelet can only resume from a whole second, and its times can be out of order.
    """

    time: int = 0
    count: int = 0
    ending: str = ""
    """The last characters that were read, if they are of a long line."""
    mid_line: bool = False

    def advance(self, lines: Sequence[Line]) -> None:
        for _, text in lines[-2:]:
            before, self.mid_line = self.ending if self.mid_line else "", len(text) >= _MIN_PIECE
            self.ending = (before + text)[-MAX_ENDING:] if before or self.mid_line else ""
        for time, _ in lines:
            if time > self.time:
                self.time, self.count = time, 1
            else:
                self.count += 1


class Resumption:
    """A filter that drops the lines before a cursor, when a log is read again."""

    def __init__(self, cursor: Cursor) -> None:
        self._time, self._left = cursor.time, cursor.count
        self._reached = self._passed = False

    def unseen(self, lines: Sequence[Line]) -> Sequence[Line]:
        if self._passed:
            return lines
        for index, (time, _) in enumerate(lines):
            if time > self._time or not self._left:
                self._passed = True
                return lines[index:]
            self._reached |= time == self._time
            self._left -= self._reached
        return ()


class Overlap:
    """The part of a log's first line that comes before a cursor, although its time is later.

    A log that was rotated or cut inside a long line starts with the rest of it, under a new time.
    Only the text shows how much of that was read. Where text repeats, its last occurrence counts.
    """

    def __init__(self, cursor: Cursor) -> None:
        self._time, self._ending = cursor.time, cursor.ending
        self._start = self._pieces = 0
        self._before = ""
        self._end: tuple[int, int] | None = None  # a piece's time, and an index in its text

    @property
    def found(self) -> bool:
        return self._end is not None

    def search(self, lines: Sequence[Line]) -> bool:
        """Takes the log from its start, for as long as it returns True."""
        for time, text in lines:
            self._start = self._start or time
            if not self._ending or time <= self._time or time != self._start + self._pieces:
                return False
            if (index := (self._before + text).rfind(self._ending)) >= 0:
                self._end = time, index + len(self._ending) - len(self._before)
            elif not self._pieces and self._ending.endswith(text):
                self._end = time, len(text)
            if len(text) < _MIN_PIECE:
                return False
            self._before, self._pieces = text[1 - MAX_ENDING :], self._pieces + 1
        return True

    def unseen(self, lines: Sequence[Line]) -> Sequence[Line]:
        if self._end is None:
            return lines
        last, index = self._end
        return [
            (time, text[index:] if time == last else text)
            for time, text in lines
            if not self._start <= time <= last or (time == last and text[index:])
        ]


@dataclass(frozen=True)
class Tail:
    """The last lines of an ended pod's log, as a worker saves them in Redis.

    `cut` says that earlier lines were left out, and `problem` why later ones may be missing.
    """

    lines: Sequence[Line] = ()
    cut: bool = False
    problem: str = ""

    def stored(self, readers: Collection[str], public_keys: Collection[str] | None) -> str:
        return for_readers(zlib.compress(orjson.dumps(self)), readers, public_keys)

    @classmethod
    def read(cls, stored: str, reader: str, signing_key: SigningKey | None) -> "Tail":
        fields = orjson.loads(zlib.decompress(open_as(stored, reader, signing_key)))
        return cls([tuple(each) for each in fields["lines"]], fields["cut"], fields["problem"])


GAP = b"null"
"""In a whole log, which is a JSON list of lines on each line, the place where some are left out."""


def whole_log(content: bytes) -> tuple[list[Line], int | None]:
    """Its lines, and the index before which some are missing."""
    lines: list[Line] = []
    gap = None
    for page in content.splitlines():
        if page == GAP:
            gap = len(lines)
        else:
            lines += map(tuple, orjson.loads(page))
    return lines, gap
