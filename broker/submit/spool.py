"""Keeps a submission's commands until they are sent."""

from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

import orjson

_IN_MEMORY_BYTES = 32 * 1024 * 1024


class LaunchCommand(NamedTuple):
    """A launch command that is ready to send, with the id and digest of each of its jobs."""

    command_id: str
    body: str
    ids: list[str]
    digests: list[str]


class Spool:
    """A list of launch commands, which moves from memory to disk when it grows large."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 (see `close`)
        self._count = 0

    def add(self, command: LaunchCommand) -> None:
        self._file.write(orjson.dumps(tuple(command), option=orjson.OPT_APPEND_NEWLINE))
        self._count += 1

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[LaunchCommand]:
        self._file.seek(0)
        return (LaunchCommand(*orjson.loads(line)) for line in self._file)

    def close(self) -> None:
        self._file.close()
