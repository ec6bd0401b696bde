"""Running the Lua scripts in order, many to a round trip, so that they share one fsync."""

import asyncio
import hashlib
import re
from collections.abc import Iterable
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import orjson
from redis.asyncio import Redis
from redis.exceptions import NoScriptError, ResponseError

from broker.model.records import ACTIVE_STATES, END_STATES
from broker.store.job_record import JobRecord
from broker.store.keys import ORDER_DIGITS, URGENT, Keys
from workers.ledger.signers import current_signer
from workers.wakeups import Topic

_FOLDER = Path(__file__).with_name("lua")
_MAX_AT_ONCE = 128
_JOBS_AT_ONCE = 200

HEAD_LENGTH = 32
"""How many jobs of each line a scheduler sees, and so the most that it claims at once."""

# What the scripts and Python must agree on. Each becomes a local at the top of every script.
_CONSTANTS: dict[str, object] = {
    "ENDED": END_STATES,
    "ACTIVE": ACTIVE_STATES,
    "ORDER_DIGITS": ORDER_DIGITS,
    "URGENT": URGENT,
    "HEAD_LENGTH": HEAD_LENGTH,
    **{f"TOPIC_{topic.name}": topic.value for topic in Topic},
}


class LeaseLost(Exception):
    """Another worker may hold the context now. Nothing more may be done under this lease."""


class _Call(NamedTuple):
    script: str
    arguments: tuple[object, ...]
    answer: asyncio.Future[Any]


def _texts(name: str) -> list[str]:
    """A line `-- uses: a b` puts lib/a.lua and lib/b.lua before the file."""
    own = (_FOLDER / f"{name}.lua").read_text()
    used = " ".join(re.findall("^-- uses: (.*)", own, re.MULTILINE)).split()
    return [*(text for each in used for text in _texts(f"lib/{each}")), own]


def _in_lua(value: object) -> str:
    if isinstance(value, frozenset):
        return "{" + ", ".join(f"{each} = true" for each in sorted(value)) + "}"
    return repr(value)


@cache
def _source(script: str) -> tuple[str, str]:
    constants = [f"local {name} = {_in_lua(value)}" for name, value in _CONSTANTS.items()]
    text = "\n".join(dict.fromkeys([*constants, *_texts("lib/prelude"), *_texts(script)]))
    return text, hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()


class Scripts:
    """Runs the ledger's scripts. With a `token`, it runs them under that lease of `context`."""

    def __init__(self, redis: Redis, prefix: str, context: str = "", token: str = "") -> None:
        self.redis = redis
        self.keys = Keys(prefix)
        self.context = context
        self.token = token
        self._waiting: list[_Call] = []
        self._sender: asyncio.Task[None] | None = None

    def run(self, script: str, /, *raw: bytes, **given: object) -> asyncio.Future[Any]:
        """Takes its place in the order at once. What is None reaches Lua as nil.

        `raw` is what JSON cannot hold, and follows it in ARGV.
        """
        given.setdefault("signer", current_signer())
        text = orjson.dumps({name: value for name, value in given.items() if value is not None})
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append(
            _Call(script, (self.keys.prefix, self.context, self.token, text, *raw), answer)
        )
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send_all())
        return answer

    async def read(self, *command: object) -> Any:
        """Runs a command that writes nothing."""
        return await self.redis.execute_command(*command)  # type: ignore[no-untyped-call]

    async def read_jobs(self, ids: Iterable[str]) -> list[JobRecord]:
        """Those of the jobs that exist."""
        jobs, rest = [], iter(ids)
        while page := list(islice(rest, _JOBS_AT_ONCE)):
            async with self.redis.pipeline(transaction=False) as pipeline:
                for job_id in page:
                    pipeline.hgetall(self.keys.job(job_id))
                hashes = zip(page, await pipeline.execute(), strict=True)
            jobs += [JobRecord.parse(job_id, each) for job_id, each in hashes if each]
        return jobs

    async def now(self) -> float:
        seconds, microseconds = await self.read("TIME")
        return int(seconds) + int(microseconds) / 1e6

    async def _send_all(self) -> None:
        while self._waiting:
            calls, self._waiting = self._waiting[:_MAX_AT_ONCE], self._waiting[_MAX_AT_ONCE:]
            try:
                results = await self._send(calls, by_hash=True)
                unknown = [n for n, each in enumerate(results) if isinstance(each, NoScriptError)]
                again = await self._send([calls[n] for n in unknown], by_hash=False)
                for n, result in zip(unknown, again, strict=True):
                    results[n] = result
            except Exception as error:
                results = [error] * len(calls)
            for call, result in zip(calls, results, strict=True):
                _answer(call.answer, result)

    async def _send(self, calls: list[_Call], *, by_hash: bool) -> list[Any]:
        if not calls:
            return []
        async with self.redis.pipeline(transaction=False) as pipeline:
            for call in calls:
                text, sha = _source(call.script)
                head = ("EVALSHA", sha) if by_hash else ("EVAL", text)
                pipeline.execute_command(*head, 0, *call.arguments)
            return list(await pipeline.execute(raise_on_error=False))


def _answer(future: asyncio.Future[Any], result: object) -> None:
    if future.done():
        return
    if isinstance(result, ResponseError) and "LEASELOST" in str(result):
        future.set_exception(LeaseLost())
    elif isinstance(result, Exception):
        future.set_exception(result)
    else:
        future.set_result(result)


def as_json(value: object) -> str:
    """For JSON that a script stores or joins as text."""
    return orjson.dumps(value).decode()


def as_dict(flat: list[str]) -> dict[str, str]:
    return dict(zip(flat[::2], flat[1::2], strict=True))
