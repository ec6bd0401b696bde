"""What is saved of one pod's log: its tail, and as much of the whole as there is room for."""

import zlib
from collections import deque
from collections.abc import AsyncIterator, Sequence

import orjson

from broker.model.logs import GAP, Line, Tail
from workers.logs.bars import BarReducer
from workers.logs.lines import TailKeeper

_PAGE_BYTES = 64 * 1024
_LINE_OVERHEAD = 8


class LogKeeper:
    """Of a log that takes more than `room`, it keeps a quarter from the start, and the end.

    Pages are held compressed, since many logs are read at once.
    """

    def __init__(self, ranks: int, room: int) -> None:
        self._ranks = ranks
        self._room = max(room // ranks, 2 * _PAGE_BYTES)
        self._bars = BarReducer()
        self._tail = TailKeeper(ranks)
        self._page: list[Line] = []
        self._page_size = self._size = 0
        self._start: list[bytes] = []
        self._end: deque[tuple[bytes, int]] = deque()
        self._has_gap = False

    def add(self, lines: Sequence[Line]) -> None:
        self._keep(self._bars.reduce(lines))

    def skip(self) -> None:
        """Lines are missing here. It is called once at most, while the start has room."""
        self._keep(self._bars.finish())
        self._end_page()
        self._has_gap, self._tail = True, TailKeeper(self._ranks, cut=True)

    def tail(self, problem: str = "") -> Tail:
        self._keep(self._bars.finish())
        return self._tail.tail(problem)

    async def pages(self) -> AsyncIterator[bytes]:
        """In the form that `whole_log` reads."""
        self._end_page()
        for page in self._start:
            yield zlib.decompress(page)
        if self._has_gap:
            yield GAP + b"\n"
        for page, _ in self._end:
            yield zlib.decompress(page)

    def _keep(self, lines: Sequence[Line]) -> None:
        self._tail.add(lines)
        self._page += lines
        self._page_size += sum(len(text) + _LINE_OVERHEAD for _, text in lines)
        if self._page_size >= _PAGE_BYTES:
            self._end_page()

    def _end_page(self) -> None:
        if not self._page:
            return
        page = zlib.compress(orjson.dumps(self._page, option=orjson.OPT_APPEND_NEWLINE), 1)
        if self._size < self._room // 4 and not (self._end or self._has_gap):
            self._start.append(page)
        else:
            self._end.append((page, self._page_size))
        self._size += self._page_size
        self._page, self._page_size = [], 0
        while self._size > self._room and len(self._end) > 2:
            self._size -= self._end.popleft()[1]
            self._has_gap = True
