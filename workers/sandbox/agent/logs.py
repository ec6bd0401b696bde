"""Containers' logs on disk: timestamped lines in numbered files, of which the last two are kept."""

import asyncio
import bisect
import contextlib
import functools
import os
import time
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass
from pathlib import Path

FILE_BYTES = 5 * 2**20
_CHUNK = 64 * 1024
_MAX_FINAL_READS = 16  # a pipe holds at most 1 MiB


def stamp(nanoseconds: int) -> bytes:
    """Of one width, so that stamps sort as their times do."""
    seconds, fraction = divmod(nanoseconds, 10**9)
    return b"%s.%09dZ " % (_second(seconds), fraction)


@functools.lru_cache(maxsize=4)
def _second(seconds: int) -> bytes:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)).encode()


_STAMP_BYTES = len(stamp(0))


@dataclass(frozen=True)
class LogOptions:
    """Which lines of a log a request asks for, and in which form."""

    follow: bool = False
    timestamps: bool = False
    tail: int | None = None
    since: int = 0
    """In nanoseconds."""


class ContainerLog:
    """One container's log. Every file starts with a timestamp, even in the middle of a line."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._pipe: int | None = None
        self._grown = asyncio.Event()
        self._number = self._size = self._time = 0
        self._mid_line = False

    def record(self) -> int:
        """Returns a pipe for the container to write to, which is the caller's to close."""
        self._folder.mkdir(parents=True, exist_ok=True)
        self._pipe, theirs = os.pipe()
        os.set_blocking(self._pipe, False)
        asyncio.get_running_loop().add_reader(self._pipe, self._read_pipe)
        return theirs

    def finish(self) -> None:
        for _ in range(_MAX_FINAL_READS):
            self._read_pipe()
        self._close()

    def last(self, lines: int) -> bytes:
        return _without_stamps(_selected(self._read_files()[0], LogOptions(tail=lines)), False)

    async def read(self, options: LogOptions) -> AsyncGenerator[bytes, None]:
        mid_line = False
        async for data in self._stamped(options):
            yield data if options.timestamps else _without_stamps(data, mid_line)
            mid_line = not data.endswith(b"\n")

    async def _stamped(self, options: LogOptions) -> AsyncIterator[bytes]:
        """No piece is empty, or ends inside a stamp."""
        kept, number, offset = self._read_files()
        if chosen := _selected(kept, options):
            yield chosen
        # The rest of a line whose start was not selected needs a stamp of its own.
        mid_line, unfinished = _ends_mid_line(chosen), _ends_mid_line(kept)
        del kept, chosen
        while options.follow:
            grown, ended = self._grown, self._pipe is None
            data = self._file(number, offset)
            if data:
                fresh, offset = offset == 0, offset + len(data)
                if fresh and mid_line:
                    data = data[_STAMP_BYTES:]
                elif unfinished and not (fresh or mid_line):
                    data = stamp(self._time) + data
                mid_line = unfinished = not data.endswith(b"\n")
                yield data
            elif number < self._number:
                number, offset = number + 1, 0
                if data is None and mid_line:  # a slow reader has lost a file
                    mid_line = False
                    yield b"\n"
            elif ended:
                return
            else:
                await grown.wait()

    def _read_files(self) -> tuple[bytes, int, int]:
        """All that there is, and the number and size of the last file."""
        try:
            last = max((int(path.name) for path in self._folder.iterdir()), default=0)
        except FileNotFoundError:
            last = 0
        older, newer = self._file(last - 1) or b"", self._file(last) or b""
        repeated = _STAMP_BYTES if _ends_mid_line(older) else 0
        return older + newer[repeated:], last, len(newer)

    def _file(self, number: int, offset: int = 0) -> bytes | None:
        try:
            with (self._folder / str(number)).open("rb") as file:
                file.seek(offset)
                return file.read()
        except FileNotFoundError:
            return None

    def _read_pipe(self) -> None:
        if self._pipe is None:
            return
        # Also where the disk is full: the job must not stall for its log.
        with contextlib.suppress(OSError):
            if data := os.read(self._pipe, _CHUNK):
                self._append(data)
            else:
                self._close()

    def _append(self, data: bytes) -> None:
        self._time = max(self._time, time.time_ns())
        if self._size >= FILE_BYTES:
            end = data.find(b"\n") + 1  # the line in hand stays whole, if it can
            self._write(data[:end])
            if not (data := data[end:]):
                return
            (self._folder / str(self._number - 1)).unlink(missing_ok=True)
            self._number, self._size, self._mid_line = self._number + 1, 0, False
        self._write(data)

    def _write(self, data: bytes) -> None:
        if not data:
            return
        lines = data.removesuffix(b"\n").split(b"\n")
        # As with a kubelet, no two lines have the same time. Readers resume from one.
        first, self._time = self._time + 1, self._time + len(lines)
        text = b"\n".join([stamp(first + n) + line for n, line in enumerate(lines)])
        text = text[_STAMP_BYTES if self._mid_line else 0 :] + b"\n" * data.endswith(b"\n")
        with (self._folder / str(self._number)).open("ab") as file:
            self._size += file.write(text)
        self._mid_line = not data.endswith(b"\n")
        self._wake()

    def _close(self) -> None:
        if self._pipe is not None:
            asyncio.get_running_loop().remove_reader(self._pipe)
            os.close(self._pipe)
            self._pipe = None
            self._wake()

    def _wake(self) -> None:
        self._grown.set()
        self._grown = asyncio.Event()


def _ends_mid_line(text: bytes) -> bool:
    return bool(text) and not text.endswith(b"\n")


def _selected(text: bytes, options: LogOptions) -> bytes:
    def stamp_at(offset: int) -> bytes:
        start = text.rfind(b"\n", 0, offset) + 1
        return text[start : start + _STAMP_BYTES]

    first = bisect.bisect_left(range(len(text)), stamp(options.since), key=stamp_at)
    if options.tail is None:
        return text[first:]
    start, wanted = len(text), options.tail
    while wanted and start > first:
        start, wanted = text.rfind(b"\n", 0, start - 1) + 1, wanted - 1
    return text[start:]


def _without_stamps(data: bytes, mid_line: bool) -> bytes:
    first, *others = data.split(b"\n")
    start = first if mid_line else first[_STAMP_BYTES:]
    return b"\n".join([start, *(line[_STAMP_BYTES:] for line in others)])
