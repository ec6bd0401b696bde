"""A Redis that `deploy/redis/start.sh` starts, with the shipped users."""

import os
import secrets
from pathlib import Path

import redis

from tests.support.checkout import ROOT
from workers.sandbox.ports import ReservedPort
from workers.sandbox.processes import Process

DEPLOY = ROOT / "deploy/redis"


class ShippedRedis:
    """`program` is a redis-server. `deploy`, the folder of start.sh, may change between starts."""

    def __init__(self, program: Path, folder: Path, deploy=DEPLOY, arguments=(), operator=False):
        self._roles = ("WORKER", "CLIENT", "MONITOR", *["OPERATOR"] * operator)
        self.deploy = deploy
        self._program, self._folder, self._arguments = program, folder, arguments
        self._port = ReservedPort()
        self._password = secrets.token_hex(16)
        folder.mkdir(exist_ok=True)

    def __enter__(self):
        environment = {f"{role}_PASSWORD": self._password for role in self._roles}
        environment["PATH"] = f"{self._program.parent}{os.pathsep}{os.defpath}"
        place = ["--bind", "127.0.0.1", "--port", str(self._port.number)]
        self._process = Process(
            ["sh", self.deploy / "start.sh", *place, *self._arguments],
            env=environment,
            cwd=self._folder,
            log=self._folder / "redis.log",
        )
        self._process.wait_until(self._answers, "Redis")
        return self

    def __exit__(self, *_):
        self._process.stop()

    def restart(self):
        self.__exit__()
        self.__enter__()

    def url(self, role):
        return f"redis://broker-{role}:{self._password}@127.0.0.1:{self._port.number}/0"

    def _answers(self):
        try:
            with redis.Redis.from_url(self.url("monitor"), socket_timeout=5) as client:
                return client.ping()
        except redis.RedisError:
            return False
