"""The tunnel itself, between two switchboards on a real Redis."""

import asyncio
import random
from base64 import b64encode
from contextlib import asynccontextmanager

import pytest
from nacl.public import PrivateKey
from redis.asyncio import Redis

from broker import Refused
from broker.store.address import Address
from broker.tunnel import stream
from broker.tunnel.cipher import KeyOffer, answer_offer
from broker.tunnel.mux import TunnelMux
from broker.tunnel.stream import CHUNK, WINDOW, Kind, Tunnel, TunnelClosed
from tests.support.waiting import eventually_async


def context_keys():
    key = PrivateKey.generate()
    return b64encode(bytes(key)).decode(), b64encode(bytes(key.public_key)).decode()


def ciphers():
    private, public = context_keys()
    offer = KeyOffer()
    answer, theirs = answer_offer(offer.public_key, private)
    return offer.conclude(answer, public), theirs


def by_hand():
    """Two ends, and the frames that the first has posted."""
    frames = []
    own, theirs = ciphers()
    return Tunnel(own, frames.append), Tunnel(theirs, lambda _: None), frames


@asynccontextmanager
async def joined(redis_url, prefix):
    boards = [TunnelMux(Address(redis_url, prefix)) for _ in range(2)]
    near, far = [await board.new_address() for board in boards]
    own, theirs = ciphers()
    try:
        yield boards[0].connect(near, far, own), boards[1].connect(far, near, theirs)
    finally:
        for board in boards:
            await board.close()


async def read(tunnel, size):
    data = bytearray()
    while len(data) < size:
        data += (await tunnel.receive()).payload
    return data


async def test_data_crosses_both_ways_and_redis_neither_reads_nor_keeps_it(redis_url, prefix):
    up, down = (b"a plain phrase" + random.Random(n).randbytes(3 * WINDOW) for n in (1, 2))
    async with Redis.from_url(redis_url) as redis, redis.pubsub() as listener:
        await listener.psubscribe(f"{prefix}:*")
        await listener.get_message(timeout=5)
        async with joined(redis_url, prefix) as (client, worker):
            *_, arrived, returned = await asyncio.gather(
                client.write(up), worker.write(down), read(worker, len(up)), read(client, len(down))
            )
        overheard = bytearray()
        while len(overheard) < len(up + down):
            overheard += (await listener.get_message(timeout=5))["data"]
        assert (arrived, returned) == (up, down)
        assert b"a plain phrase" not in overheard
        assert await redis.keys(f"{prefix}:*") == []


async def test_a_sender_is_held_to_what_its_reader_has_taken(redis_url, prefix):
    async with joined(redis_url, prefix) as (client, worker):
        sent = 0

        async def send():
            nonlocal sent
            for _ in range(4 * WINDOW // CHUNK):
                await client.send(Kind.DATA, bytes(CHUNK))
                sent += CHUNK

        sending = asyncio.create_task(send())
        await eventually_async(lambda: client.full)
        # A whole round trip later, it has still gone no further.
        await worker.send(Kind.DATA, b"ping")
        await client.receive()
        assert sent == WINDOW
        await read(worker, 4 * WINDOW)
        await sending


async def test_what_was_sent_before_a_close_is_still_read(redis_url, prefix):
    async with joined(redis_url, prefix) as (client, worker):
        await client.write(b"last words")
        client.close()
        await worker.closed
        assert (await worker.receive()).payload == b"last words"
        with pytest.raises(TunnelClosed, match="the other end closed it"):
            await worker.receive()


async def test_an_end_that_nobody_listens_at_breaks_the_tunnel_at_once(redis_url, prefix):
    board = TunnelMux(Address(redis_url, prefix))
    tunnel = board.connect(await board.new_address(), "ab" * 24, ciphers()[0])
    await tunnel.write(b"anyone?")
    with pytest.raises(TunnelClosed, match="has gone"):
        await tunnel.receive()
    await board.close()


async def test_forged_replayed_and_reflected_frames_are_ignored():
    client, worker, frames = by_hand()
    await client.write(b"one")
    await client.write(b"two")
    one, two = frames
    for frame in (b"", b"x" * 80, one, one, two[:-1] + bytes([two[-1] ^ 1]), two):
        worker.deliver(frame)
    client.deliver(one)
    for end in (worker, client):
        end.close()
    assert await read(worker, 6) == b"onetwo"
    for end in (worker, client):
        with pytest.raises(TunnelClosed, match="it was closed"):
            await end.receive()


async def test_a_lost_frame_is_never_skipped():
    client, worker, frames = by_hand()
    await client.write(bytes(2 * CHUNK))
    worker.deliver(frames[1])
    with pytest.raises(TunnelClosed, match="lost some of its data"):
        await worker.receive()


async def test_a_sender_that_ignores_the_window_is_cut_off():
    own, theirs = ciphers()
    worker = Tunnel(theirs, lambda _: None)
    for _ in range(WINDOW // CHUNK + 1):
        worker.deliver(own.seal(bytes([Kind.DATA]) + bytes(CHUNK)))
    assert worker.closed.result() == "the other end sent more than it may"


async def test_silence_ends_a_tunnel(monkeypatch):
    _, worker, _ = by_hand()
    worker.heartbeat()
    assert not worker.closed.done()
    monkeypatch.setattr(stream, "SILENCE_SECONDS", 0)
    worker.heartbeat()
    assert worker.closed.result() == "the other end went silent"


def test_only_the_contexts_own_key_can_answer():
    offer = KeyOffer()
    answer, _ = answer_offer(offer.public_key, context_keys()[0])
    with pytest.raises(Refused, match="did not come from this context's worker"):
        offer.conclude(answer, context_keys()[1])
