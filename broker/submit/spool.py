"""A submission's commands while they wait to be sent. Many move from memory to disk."""

from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

import orjson

_IN_MEMORY_BYTES = 32 * 1024 * 1024


class Packed(NamedTuple):
    command_id: str
    body: str
    ids: list[str]
    digests: list[str]


class Spool:
    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 (see `close`)
        self._count = 0

    def add(self, packed: Packed) -> None:
        self._file.write(orjson.dumps(tuple(packed), option=orjson.OPT_APPEND_NEWLINE))
        self._count += 1

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Packed]:
        self._file.seek(0)
        return (Packed(*orjson.loads(line)) for line in self._file)

    def close(self) -> None:
        self._file.close()
