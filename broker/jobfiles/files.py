"""Files as text, whichever editor or system saved them."""

import codecs
import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from broker.jobfiles.limits import MAX_FILE_BYTES
from broker.jobfiles.raw_jobs import ParseError

STDIN = "-"

_NOT_TEXT = re.compile("[\x00\ud800-\udfff]")
_SAVE_AGAIN = "this is not UTF-8 text. Save the file as UTF-8"


@contextmanager
def open_text(path: str) -> Iterator[TextIO]:
    """Lines end in LF. Bytes that are not text stay in, for `require_text` to give their line."""
    try:
        if path == STDIN and sys.stdin is None:
            raise ParseError(None, "is closed")
        with open(
            sys.stdin.fileno() if path == STDIN else path, "rb", closefd=path != STDIN
        ) as raw:
            require_size(os.fstat(raw.fileno()).st_size)
            encoding = _encoding(raw.peek(4))
            errors = "surrogateescape" if encoding == "utf-8-sig" else "surrogatepass"
            yield io.TextIOWrapper(raw, encoding, errors)
    except OSError as error:
        raise ParseError(None, f"cannot be read: {error.strerror or error}") from None
    except UnicodeError:
        raise ParseError(None, _SAVE_AGAIN) from None


def require_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ParseError(None, f"is larger than the limit of {MAX_FILE_BYTES:,} bytes. Split it")


def require_text(text: str, first_line: int = 1) -> None:
    if found := _NOT_TEXT.search(text):
        raise ParseError(first_line + text.count("\n", 0, found.start()), _SAVE_AGAIN)


def _encoding(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "utf-8-sig"
