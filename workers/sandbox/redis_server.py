"""A real Redis on loopback, set up as the broker's guarantees assume."""

import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import redis

from workers.sandbox import programs
from workers.sandbox.folders import make_private, write_private
from workers.sandbox.ports import LOOPBACK, ReservedPort
from workers.sandbox.processes import Process


class RedisServer:
    """A Redis process. It can be stopped or killed, and started with the same address and data."""

    def __init__(self, folder: Path, extra_args: Sequence[str] = ()) -> None:
        self.folder = make_private(folder)
        self.extra_args = list(extra_args)
        self.process: Process | None = None
        self._reserved = ReservedPort()
        self.port = self._reserved.number
        self.password = secrets.token_hex(24)
        self.url = f"redis://:{self.password}@{LOOPBACK}:{self.port}/0"

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        if self.process and self.process.running:
            return
        # In a file, because other users can read a command line.
        settings = write_private(
            self.folder / "redis.conf",
            f"bind {LOOPBACK}\nport {self.port}\nrequirepass {self.password}\n"
            'appendonly yes\nappendfsync always\nsave ""\nmaxmemory-policy noeviction\n',
        )
        self.process = Process(
            [programs.find("redis-server"), settings, *self.extra_args],
            cwd=self.folder,
            log=self.folder / "redis.log",
        )
        self.process.wait_until(self._answers, "Redis")

    def stop(self) -> None:
        if self.process:
            self.process.stop()

    def kill(self) -> None:
        if self.process:
            self.process.kill()

    def _answers(self) -> bool:
        try:
            with redis.Redis.from_url(self.url, socket_timeout=5) as client:
                return bool(client.ping())
        except redis.RedisError:
            return False
