"""A container's output, as its files fill and go. Seeded."""

import asyncio
import os
import random

import pytest

from workers.sandbox.agent import logs
from workers.sandbox.agent.logs import ContainerLog, LogOptions


@pytest.fixture
def small(monkeypatch, tmp_path):
    monkeypatch.setattr(logs, "FILE_BYTES", 200)
    return ContainerLog(tmp_path / "log")


async def say(pipe, data):
    os.write(pipe, data)
    for _ in range(5):  # turns of the loop, for the recorder and then the follower
        await asyncio.sleep(0)


async def whole(pieces):
    return b"".join([each async for each in pieces])


@pytest.mark.parametrize("seed", range(10))
async def test_a_follower_gets_every_byte_and_a_latecomer_the_end(small, tmp_path, seed):
    rng, pipe, written = random.Random(seed), small.record(), b""
    following = asyncio.create_task(whole(small.read(LogOptions(follow=True))))
    for _ in range(60):
        data = bytes(rng.choices(rng.choice([b"ab", b"abcdefg\n"]), k=rng.randint(1, 80)))
        written += data
        await say(pipe, data)
    os.close(pipe)
    assert await following == written
    kept = await whole(small.read(LogOptions()))
    assert 0 < len(kept) < len(written)
    assert written.endswith(kept)
    assert len(list((tmp_path / "log").iterdir())) == 2


async def test_a_slow_follower_skips_what_is_gone_and_joins_no_two_lines(small):
    pipe = small.record()
    await say(pipe, b"x" * 300)
    pieces = small.read(LogOptions(follow=True))
    assert await anext(pieces) == b"x" * 300
    for letter in (b"a", b"b", b"c"):
        await say(pipe, letter * 300)
    os.close(pipe)
    assert await whole(pieces) == b"\n" + b"b" * 300 + b"c" * 300
