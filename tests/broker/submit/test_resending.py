"""Redis applies a request, and the connection breaks before its answer arrives."""

import asyncio
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import pytest

from broker import AsyncClient


class Cutter:
    """A proxy that drops the first successful answer to a script, and the connection with it."""

    def __init__(self, port, meanwhile):
        self.cuts = 0
        self._port = port
        self._meanwhile = meanwhile

    async def serve(self, requests, client):
        answers, server = await asyncio.open_connection("127.0.0.1", self._port)
        last = b""

        async def forward():
            nonlocal last
            with suppress(OSError):
                while last := await requests.read(65536):
                    server.write(last)
            server.close()

        forwarding = asyncio.create_task(forward())
        while answer := await answers.read(65536):
            if b"EVALSHA" in last and not answer.startswith(b"-") and not self.cuts:
                self.cuts += 1
                await self._meanwhile()
                break
            client.write(answer)
        client.transport.abort()
        await forwarding


@asynccontextmanager
async def cut_once(bench, meanwhile=lambda: asyncio.sleep(0)):
    port = urlsplit(bench.url).port
    cutter = Cutter(port, meanwhile)
    async with await asyncio.start_server(cutter.serve, "127.0.0.1", 0) as proxy:
        url = bench.url.replace(f":{port}", f":{proxy.sockets[0].getsockname()[1]}")
        async with AsyncClient(url, owner="ada", prefix=bench.prefix) as client:
            yield client
    assert cutter.cuts == 1


@pytest.mark.parametrize("spec", [{"run": "true"}, {"run": "true", "key": "k"}])
@pytest.mark.parametrize("taken_meanwhile", [False, True])
async def test_a_resent_submission_makes_one_job(bench, spec, taken_meanwhile):
    applied = []

    async def meanwhile():
        applied.append(await bench.redis.zcard(bench.keys.commands))
        if taken_meanwhile:
            await bench.drain()

    async with cut_once(bench, meanwhile) as client:
        job = await client.submit(spec)
    await bench.drain()
    assert applied == [1]
    assert [(each.type, each.job_id) for each in await bench.events()] == [("job.queued", job.id)]


async def test_a_consumer_gets_the_events_whose_answer_was_lost(bench):
    ids = await bench.queued({}, {})
    async with cut_once(bench) as client:
        assert [event.job_id async for event in client.consume("g")] == ids
