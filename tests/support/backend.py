"""The ledger and the shared queue in this process, with no cluster."""

import asyncio
from contextlib import asynccontextmanager, suppress

import orjson

from broker import AsyncClient, JobSpec
from broker.model.commands import new_command_id
from broker.store.address import Address
from broker.store.keys import ARQ_PAYLOAD, Keys
from tests.support.waiting import eventually_async
from workers.config.live import LiveSettings
from workers.config.settings import Settings
from workers.intake.arq_queue import QueueWorker
from workers.intake.shared_queue import shared_dispatcher
from workers.ledger.attempts import AttemptFacts, AttemptLedger, PlacementRecord
from workers.ledger.contexts import ContextLedger
from workers.ledger.jobs import JobLedger
from workers.ledger.lease import Lease
from workers.ledger.lines import Claim, LineLedger
from workers.ledger.scripts import Scripts
from workers.outcomes.outcome import Outcome
from workers.wakeups import Wakeup

ANYWHERE = PlacementRecord(0, ["node-1"], [None])


def command(body, **changes):
    envelope = {"version": 1, "id": new_command_id(), "owner": "ada", "time": 1}
    return envelope | {"body": orjson.dumps(body).decode()} | changes


def payload(function, argument, **changes):
    return orjson.dumps({"t": None, "f": function, "a": [argument], "k": {}, "et": 1} | changes)


class _Restless(Wakeup):
    """In place of pub/sub."""

    async def wait(self, timeout=None):
        return await super().wait(min(timeout, 0.05))


class Context:
    def __init__(self, lease):
        self.lease = lease
        self.lines = LineLedger(lease.scripts)
        self.attempts = AttemptLedger(lease.scripts, 60)
        self.record = ContextLedger(lease.scripts)

    async def line(self):
        return (await LineLedger(self.lease.scripts).changes()).changed[0][0]

    async def claim(self, count=1, **options):
        """For each claim the job's id, or why there is none."""
        claimed = await self.lines.claim([Claim(await self.line(), ANYWHERE)] * count, **options)
        return claimed and [getattr(job, "id", job) for job in claimed.jobs]

    async def end(self, job_id, kind="succeeded", attempt=1, logged=(), bound=None, **details):
        [job] = await self.attempts.jobs([job_id])
        job.attempt = attempt
        facts = AttemptFacts(logged, bound)
        return await self.attempts.finish(job, JobSpec(), Outcome(kind, **details), facts)


class Backend:
    def __init__(self, url, prefix):
        self.url, self.prefix = url, prefix
        self.address = Address(url, prefix)
        self.keys = Keys(prefix)
        self.redis = self.address.connect(timeout=10)
        self.scripts = Scripts(self.redis, prefix)
        self.settings = Settings()
        self.ledger = JobLedger(self.scripts)
        self.ada = AsyncClient(url, owner="ada", prefix=prefix)
        self.bob = AsyncClient(url, owner="bob", prefix=prefix)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.ada.close()
        await self.bob.close()
        await self.redis.aclose()

    @asynccontextmanager
    async def serving(self, handle=None):
        handle = handle or shared_dispatcher(self.scripts, LiveSettings(self.settings)).dispatch
        worker = QueueWorker(
            self.address, self.keys.commands, _Restless(), handle, self.settings.acts_for_others
        )
        task = asyncio.create_task(worker.run())
        try:
            yield task
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    async def drain(self, handle=None, leaving=0):
        """Serves the shared queue until it is empty. The worker must survive that."""
        async with self.serving(handle) as task:

            async def drained():
                return task.done() or await self.redis.zcard(self.keys.commands) == leaving

            await eventually_async(drained, 15)
            assert not task.done()

    async def queued(self, *jobs):
        ids = [job.id for job in await self.ada.submit_many(jobs or [{"run": "true"}])]
        await self.drain()
        return ids

    async def push(self, content, score=1):
        arq_id = self.keys.arq_id(new_command_id())
        if content is not None:
            await self.redis.set(ARQ_PAYLOAD + arq_id, content)
        await self.redis.zadd(self.keys.commands, {arq_id: score})
        return arq_id

    def lease(self, context="east", worker="one", seconds=60):
        return Lease(self.redis, self.prefix, context, worker, seconds)

    async def context(self, name="east", worker="one"):
        context = Context(self.lease(name, worker))
        assert await context.lease.acquire(f"identity of {name}", "default")
        await context.record.set_status(ready=True, message="", gpus=None)
        return context

    async def events(self, kind=""):
        return [event async for event in self.ada.events() if event.type.startswith(kind)]

    async def states(self, *ids):
        return [(await self.ada.status(job_id)).state for job_id in ids]
