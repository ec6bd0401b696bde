"""Opens users' files, or stdin, as text. What is too large or is not text is refused."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import TextIO

from broker.jobfiles.limits import MAX_FILE_BYTES, MAX_JOB_CHARACTERS, TOO_LONG
from broker.model.problems import ParseError
from broker.text import decode_stream

STDIN = "-"

_NOT_TEXT = re.compile("[\x00\ud800-\udfff]")
_SAVE_AGAIN = "this is not UTF-8 text. Save the file as UTF-8"


def open_bytes(path: str) -> BufferedReader:
    return open(sys.stdin.fileno() if path == STDIN else path, "rb", closefd=path != STDIN)


@contextmanager
def open_text(path: str) -> Iterator[TextIO]:
    """Pass what is read through `require_text` or `checked_lines`."""
    try:
        if path == STDIN and sys.stdin is None:
            raise ParseError(None, "is closed")
        with open_bytes(path) as raw:
            _require_size(os.fstat(raw.fileno()).st_size)
            yield decode_stream(raw)
    except OSError as error:
        raise ParseError(None, f"cannot be read: {error.strerror or error}") from None
    except UnicodeError:
        raise ParseError(None, _SAVE_AGAIN) from None


def require_text(text: str, first_line: int = 1) -> None:
    if found := _NOT_TEXT.search(text):
        raise ParseError(first_line + text.count("\n", 0, found.start()), _SAVE_AGAIN)


def checked_lines(stream: TextIO, already_read: Iterable[str] = ()) -> Iterator[str]:
    """The lines of a file that has a job or a row on each. They are read one at a time."""
    size = 0
    unread = iter(lambda: stream.readline(MAX_JOB_CHARACTERS + 1), "")
    for number, line in enumerate(chain(already_read, unread), 1):
        _require_size(size := size + len(line))
        if "\0" in line or not line.isascii():
            require_text(line, number)
        if len(line) > MAX_JOB_CHARACTERS and len(line.removesuffix("\n")) > MAX_JOB_CHARACTERS:
            raise ParseError(number, TOO_LONG)
        yield line


def count_lines_starting(path: str, start: bytes) -> int:
    """A quick lower bound. It is 0 for what cannot be read twice, such as a pipe."""
    if path == STDIN or not Path(path).is_file():
        return 0
    with open_bytes(path) as raw:
        count, last = 0, b"\n"
        while chunk := raw.read(MAX_JOB_CHARACTERS):
            count += (last + chunk).count(b"\n" + start)
            last = chunk[-1:]
        return count


def _require_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ParseError(None, f"is larger than the limit of {MAX_FILE_BYTES:,} bytes. Split it")
