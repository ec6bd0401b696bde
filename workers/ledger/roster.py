"""Which worker processes are running, and with which policy, so that they can be compared."""

import asyncio
import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

import orjson
from redis.exceptions import RedisError

from workers.config.policy import Policy
from workers.ledger.scripts import Scripts, as_json

_RENEW_SECONDS = 20
_EXPIRY_SECONDS = 60


class RunningWorker(NamedTuple):
    """What a worker process says of itself. `policy` leaves out the defaults."""

    name: str
    contexts: list[str]
    policy: dict[str, Any]


def process_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def policy_fields(policy: Policy) -> dict[str, Any]:
    return policy.model_dump(mode="json", exclude_defaults=True)


async def stay_listed(scripts: Scripts, contexts: Sequence[str], policy: Policy) -> NoReturn:
    """Outages are for the contexts' own tasks to report."""
    name, about = process_name(), as_json({"contexts": contexts, "policy": policy_fields(policy)})
    try:
        while True:
            with suppress(RedisError, OSError):
                await scripts.run("worker_announce", id=name, about=about, seconds=_EXPIRY_SECONDS)
            await asyncio.sleep(_RENEW_SECONDS)
    finally:
        with suppress(RedisError, OSError):
            async with asyncio.timeout(1):
                await scripts.run("worker_announce", id=name)


async def running_workers(scripts: Scripts) -> list[RunningWorker]:
    stored, now = await scripts.read("HGETALL", scripts.keys.workers), await scripts.now()
    entries = {name: orjson.loads(text) for name, text in sorted(stored.items())}
    return [
        RunningWorker(name, entry["contexts"], entry["policy"])
        for name, entry in entries.items()
        if entry["expires"] > now
    ]
