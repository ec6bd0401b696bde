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
async def cut_once(backend, meanwhile=lambda: asyncio.sleep(0)):
    port = urlsplit(backend.url).port
    cutter = Cutter(port, meanwhile)
    async with await asyncio.start_server(cutter.serve, "127.0.0.1", 0) as proxy:
        url = backend.url.replace(f":{port}", f":{proxy.sockets[0].getsockname()[1]}")
        async with AsyncClient(url, owner="ada", prefix=backend.prefix) as client:
            yield client
    assert cutter.cuts == 1


@pytest.mark.parametrize("spec", [{"run": "true"}, {"run": "true", "key": "k"}])
@pytest.mark.parametrize("taken_meanwhile", [False, True])
async def test_a_resent_submission_makes_one_job(backend, spec, taken_meanwhile):
    applied = []

    async def meanwhile():
        applied.append(await backend.redis.zcard(backend.keys.commands))
        if taken_meanwhile:
            await backend.drain()

    async with cut_once(backend, meanwhile) as client:
        job = await client.submit(spec)
    await backend.drain()
    assert applied == [1]
    assert [(each.type, each.job_id) for each in await backend.events()] == [("job.queued", job.id)]


async def test_a_consumer_gets_the_events_whose_answer_was_lost(backend):
    ids = await backend.queued({}, {})
    async with cut_once(backend) as client:
        assert [event.job_id async for event in client.consume("g")] == ids
