"""Turns the bytes of users' files into text: UTF-8, UTF-16 or UTF-32, with or without a BOM."""

import io
from json import detect_encoding
from typing import TextIO


def decode(content: bytes, *, strict: bool = True) -> str:
    """Unless `strict`, it never raises, and bytes that are not UTF-8 are kept as in a file name."""
    encoding = detect_encoding(content)
    lenient = "surrogateescape" if encoding.startswith("utf-8") else "replace"
    return content.decode(encoding, "strict" if strict else lenient)


def decode_stream(stream: io.BufferedReader) -> TextIO:
    """Lines end in LF. Bytes that are not UTF-8 become surrogates, so their line can be named."""
    return io.TextIOWrapper(stream, detect_encoding(stream.peek(4)), "surrogateescape")
