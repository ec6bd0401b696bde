"""Copies files to and from a job, as a tar stream through a command. The rules are those of cp."""

import asyncio
import os
import posixpath
import tarfile
import tempfile
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path
from typing import IO

from broker.errors import InvalidInput, Refused
from broker.remote import session
from broker.remote.dialer import Dialer
from broker.remote.unpacking import Unpacked, contents_only, local_path, receive
from broker.tunnel.stream import CHUNK

# Each script gets a path as $1. No shell is there to expand its ~, or may see it as an option.
_PATH = """
case $1 in "~" | "~/"*) p=$HOME${1#?} ;; /*) p=$1 ;; *) p=./$1 ;; esac
"""
_IS_FOLDER = _PATH + '[ -d "$p" ] && echo yes || :'
_RECEIVE = _PATH + 'mkdir -p "$p" && cd "$p" && exec tar -xf -'
_SEND = (
    _PATH
    + """
if [ -d "$p" ]; then cd "$p" && exec tar -cf - .
elif [ -e "$p" ]; then cd "${p%/*}/" && exec tar -chf - "./${p##*/}"
else echo "$1: no such file or folder" >&2; exit 1
fi
"""
)
_MAX_STDERR_BYTES = 2000


class Copier:
    """Copies files to and from one rank of a job.

    The archive passes through a temporary file, so a failure at its source changes nothing.
    """

    def __init__(self, dialer: Dialer, job_id: str, rank: int) -> None:
        self._dialer = dialer
        self._job_id = job_id
        self._rank = rank

    async def put(self, source: str, target: str) -> None:
        local = Path(source)
        if not local.exists():
            raise InvalidInput(f"{source}: no such file or folder")
        answer = bytearray()
        await self._shell(_IS_FOLDER, target, None, session.into(answer))
        if answer or target.endswith("/"):
            folder, name = target, "." if contents_only(source) else local.absolute().name
        else:
            folder, name = posixpath.split(target)
        with tempfile.TemporaryFile() as archive:
            await asyncio.to_thread(_pack, local, name, archive)
            await self._shell(_RECEIVE, folder, archive, session.into(answer, 0))

    async def get(self, source: str, target: str) -> Unpacked:
        return await receive(partial(self._shell, _SEND, source, None), local_path(source, target))

    async def _shell(
        self, script: str, path: str, source: IO[bytes] | None, out: session.Sink
    ) -> None:
        stderr, command = bytearray(), ["sh", "-c", script, "cp", path]
        async with session.start(
            self._dialer, self._job_id, rank=self._rank, command=command, stdin=bool(source)
        ) as running:
            keep_stderr = session.into(stderr, _MAX_STDERR_BYTES)
            code = await running.relay(_chunks(source) if source else None, out, keep_stderr)
        if code:
            why = stderr.decode(errors="replace").strip() or f"tar exited with {code}"
            raise Refused(f"In the job: {why}")


def _pack(source: Path, name: str, archive: IO[bytes]) -> None:
    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        return member

    real = source.resolve()
    # With no entry for `.`, the folder that is copied into keeps its own mode and owner.
    tops = {each.name: each for each in real.iterdir()} if name == "." else {name: real}
    try:
        with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
            for top, path in tops.items():
                tar.add(path, top, filter=anonymous)
    except OSError as error:
        raise InvalidInput(f"{error.filename or source}: {os.strerror(error.errno or 5)}") from None


async def _chunks(file: IO[bytes]) -> AsyncIterator[bytes]:
    file.seek(0)
    while data := file.read(CHUNK):
        yield data
