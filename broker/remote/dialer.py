"""Opens tunnels to the worker that runs a job."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from broker.errors import InvalidInput, NotFound, Refused, Unreachable
from broker.model.access import CheckRequest, Request
from broker.model.artifacts import Artifact
from broker.model.commands import Function
from broker.model.records import Job
from broker.per_loop import PerLoop
from broker.query.jobs import JobReader
from broker.store.connection import Connection
from broker.store.contexts import ContextRecord, read_contexts
from broker.submit.outbox import Outbox
from broker.tunnel.cipher import KeyOffer
from broker.tunnel.mux import TunnelMux
from broker.tunnel.stream import CHUNK, Kind, Message, Tunnel
from broker.types import Json

_MAX_REQUEST_BYTES = 4 * CHUNK


class AttemptOver(NotFound):
    """The worker has no such attempt: it has just ended, or is just being claimed."""


class Dialer:
    """Asks workers for tunnels, and does the client's half of each key exchange."""

    def __init__(
        self, connection: Connection, reader: JobReader, outbox: Outbox, timeout: float
    ) -> None:
        self._connection = connection
        self._reader = reader
        self._outbox = outbox
        self._timeout = timeout
        self._muxes = PerLoop(lambda: TunnelMux(connection.address), TunnelMux.close)

    async def close(self) -> None:
        await self._muxes.close()

    async def running(self, job_id: str) -> Job:
        [job] = await self._reader.require([await self._reader.resolve(job_id)])
        if job.state != "running":
            advice = "" if job.ended else " `exec`, `cp` and `port-forward` can --wait for it."
            raise Refused(f"Job {job.id} is not running. Its state is {job.state}.{advice}")
        return job

    async def check_access(self, job_id: str, rank: int) -> Job:
        """The running job, once its worker has shown that it would let this client in."""
        job = await self.running(job_id)
        async with self.tunnel(job, CheckRequest(rank=rank)) as tunnel:
            result_of(await tunnel.receive())
        return job

    @asynccontextmanager
    async def tunnel(self, job: Job, request: Request) -> AsyncIterator[Tunnel]:
        """The command holds only a key. So one that is late or replayed does nothing in the pod."""
        payload = request.model_dump_json(exclude_none=True).encode()
        if len(payload) > _MAX_REQUEST_BYTES:
            raise InvalidInput(f"The command is longer than {_MAX_REQUEST_BYTES:,} bytes.")
        context = (await read_contexts(self._connection)).get(job.context or "")
        if context and context.redis_full:
            raise Unreachable(f"{context.message}.")
        if context is None or not (context.lease and context.public_key):
            raise Unreachable(
                f"No worker is serving the context {job.context}, where the job runs."
            )
        body = {"job": job.id, "attempt": job.attempt}
        async with self._open("tunnel", body, context, payload) as tunnel:
            yield tunnel

    @asynccontextmanager
    async def download(self, artifact: Artifact) -> AsyncIterator[Tunnel]:
        """From any worker that can read it."""
        contexts = (await read_contexts(self._connection)).values()
        able = (each for each in contexts if each.lease and each.name in artifact.keys)
        if (context := next(able, None)) is None:
            raise Unreachable("It is in a bucket that only workers can read, and no worker is up.")
        body = {"job": artifact.job, "name": artifact.name}
        async with self._open("download", body, context, b"") as tunnel:
            yield tunnel

    @asynccontextmanager
    async def _open(
        self, function: Function, body: Json, context: ContextRecord, request: bytes
    ) -> AsyncIterator[Tunnel]:
        mux = self._muxes.get()
        offer, address = KeyOffer(), await mux.new_address()
        body = body | {"key": offer.public_key, "address": address}
        reply_id = await self._outbox.send(function, body, context.name, urgent=False)
        reply = await self._outbox.reply(reply_id, self._timeout)
        if reply is None:
            raise Unreachable(f"The worker of the context {context.name} did not answer.")
        if "address" not in reply:
            raise AttemptOver(f"Job {body['job']} is no longer running.")
        cipher = offer.conclude(reply["key"], context.public_key or "")
        tunnel = mux.connect(address, reply["address"], cipher)
        try:
            await tunnel.send(Kind.REQUEST, request)
            yield tunnel
        finally:
            tunnel.close()


def result_of(message: Message) -> dict[str, int]:
    """The content of an END message. If that is an error, it is raised."""
    result = message.json()
    if "error" in result:
        raise (Unreachable if result.get("passing") else Refused)(result["error"])
    return dict(result)
