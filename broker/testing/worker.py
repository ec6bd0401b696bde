"""The real worker's queues and ledger, with a test in the place of the cluster."""

import asyncio
import time

from broker.errors import Refused
from broker.model.commands import Command, SecretDelete, SecretPut
from broker.model.job import JobSpec
from broker.model.logs import Tail
from broker.model.options import options_of
from broker.model.records import Job
from broker.model.sealing import SecretBinding, new_private_key, public_key_of, unseal
from broker.query.jobs import JobReader
from broker.store.address import Address
from broker.store.connection import DEFAULT_TIMEOUT, Connection
from broker.store.job_record import JobRecord
from broker.store.keys import ARQ_PAYLOAD, ORDER_DIGITS
from broker.store.secret_refs import SecretRef
from workers.accelerators.offers import Device
from workers.config.live import LiveSettings
from workers.config.settings import Settings
from workers.intake.auth import Authenticator
from workers.intake.bodies import body_of
from workers.intake.dispatch import Dispatcher, Reply
from workers.intake.entries import entry_of
from workers.intake.shared_queue import shared_dispatcher
from workers.ledger.attempts import AttemptFacts, AttemptLedger, PlacementRecord, stop_requests
from workers.ledger.command_log import CommandLog
from workers.ledger.contexts import ContextLedger
from workers.ledger.lease import Lease
from workers.ledger.lines import Claim, LineLedger
from workers.ledger.logs import LogLedger
from workers.ledger.scripts import Scripts
from workers.outcomes.outcome import Outcome
from workers.secrets.records import SecretRecords

CONTEXT = "fake"
_LEASE_SECONDS = 10**7
_POLL_SECONDS = 0.2


class FakeWorker:
    """Serves commands in the background, and again before and after each step of a test."""

    def __init__(self, address: Address, settings: Settings) -> None:
        self._connection = Connection(address, DEFAULT_TIMEOUT)
        self._keys = self._connection.keys
        self._reader = JobReader(self._connection)
        self._settings = LiveSettings(settings)
        self._private_key = new_private_key()
        self._lock = asyncio.Lock()
        self._is_closing = False

    async def open(self) -> None:
        self._redis, prefix = self._connection.redis, self._keys.prefix
        self._lease = Lease(self._redis, prefix, CONTEXT, "FakeBroker", _LEASE_SECONDS)
        self._scripts = scripts = self._lease.scripts
        if not await self._lease.acquire(public_key_of(self._private_key), "default"):
            raise Refused(f"Another FakeBroker is using the prefix {prefix}.")
        await ContextLedger(scripts).set_status(ready=True, message="", gpus=None)
        self._attempts, self._secrets = AttemptLedger(scripts, 0), SecretRecords(scripts)
        own = Dispatcher(CommandLog(scripts), self._settings)
        own.handlers = dict.fromkeys(("fit", "render", "tunnel", "download"), _refuse)
        own.handlers |= {"secret_put": self._put_secret, "secret_delete": self._delete_secret}
        self._dispatchers = {
            self._keys.context_commands(CONTEXT): own,
            self._keys.commands: shared_dispatcher(Scripts(self._redis, prefix), self._settings),
        }
        self._serving = asyncio.create_task(self._serve())

    async def close(self) -> None:
        self._is_closing = True
        await self._redis.publish(self._keys.pushed, "")
        await self._serving
        await self._lease.release()
        await self._connection.close()

    async def start(self, job_id: str) -> Job:
        async with self._lock:
            return await self._view(await self._running(job_id))

    async def end(self, job_id: str, outcome: Outcome, log: str) -> Job:
        async with self._lock:
            job = await self._running(job_id)
            await self._finish(job, outcome, log)
            await self._catch_up()
            return await self._view(job)

    async def _serve(self) -> None:
        async with self._redis.pubsub() as pushed:
            await pushed.subscribe(self._keys.pushed)
            while not self._is_closing:
                async with self._lock:
                    await self._catch_up()
                await pushed.get_message(timeout=_POLL_SECONDS)

    async def _catch_up(self) -> None:
        """Takes every command, stops the jobs that were asked to stop, and runs due timers."""
        redis = self._redis
        for queue, dispatcher in self._dispatchers.items():
            for arq_id in await redis.zrange(queue, 0, -1):
                payload = await redis.get(ARQ_PAYLOAD + arq_id)
                await dispatcher.dispatch(entry_of((payload or "").encode()))
                await redis.zrem(queue, arq_id)
                await redis.delete(ARQ_PAYLOAD + arq_id)
        for job in await self._attempts.jobs(id for id, _ in await self._attempts.stopping()):
            for request in stop_requests(job)[:1]:
                await self._finish(job, request.cause, "")
        while await self._scripts.run("timers_run") == "0":
            pass

    async def _running(self, job_id: str) -> JobRecord:
        await self._catch_up()
        job = await self._record(await self._reader.resolve(job_id))
        if job.held == "backoff":
            await self._redis.zadd(self._keys.timers, {f"ready:{job.id}": 0})
            await self._catch_up()
            job = await self._record(job.id)
        if job.in_line:
            await self._claim(job)
            job = await self._record(job.id)
        if not job.active:
            seen = await self._view(job)
            why = f": {seen.message}" if seen.message else ""
            raise Refused(f"Job {job.id} cannot run. It is {seen.state}{why}.")
        return job

    async def _claim(self, job: JobRecord) -> None:
        """A claim takes the first job of a line, so this one is moved there for the moment."""
        line, member = self._keys.line(job.line), f"{job.order:0{ORDER_DIGITS}}{job.id}"
        placement, lines = _placement(await self._attempts.spec(job)), LineLedger(self._scripts)
        await lines.changes()
        await self._redis.zadd(line, {member: -(2**40)})
        claimed = await lines.claim([Claim(job.line, placement)])
        await self._redis.zadd(line, {member: -job.priority}, xx=True)
        if claimed and isinstance(started := claimed.jobs[0], JobRecord):
            await self._attempts.set_running(job.id, started.attempt)

    async def _finish(self, job: JobRecord, outcome: Outcome, log: str) -> None:
        spec, now = await self._attempts.spec(job), time.time_ns()
        await self._attempts.finish(job, spec, outcome, AttemptFacts(logged=[0]))
        tail = Tail(list(enumerate(log.splitlines(), now)))
        stored = tail.stored(*Authenticator(self._settings).readers(job.owner))
        limit = self._settings.current.retention.max_log_bytes
        await LogLedger(self._scripts, limit).save(job.id, job.attempt, 0, stored)

    async def _record(self, job_id: str) -> JobRecord:
        await self._reader.require([job_id])
        return (await self._reader.stored([job_id]))[0]

    async def _view(self, job: JobRecord) -> Job:
        return (await self._reader.require([job.id]))[0]

    async def _put_secret(self, command: Command) -> Reply:
        body = body_of(command, SecretPut)
        binding = SecretBinding(command.owner, body.name, body.kind, CONTEXT, body.revision)
        names = tuple(sorted(unseal(body.sealed, binding, self._private_key)))
        secret = SecretRef(body.name, CONTEXT, body.revision, body.kind, names)
        if body.jobs:
            await self._secrets.record_launch_secret(command.owner, secret, body.jobs)
            return None
        await self._secrets.record_secrets(command.owner, [secret])
        return {}

    async def _delete_secret(self, command: Command) -> Reply:
        body, known = body_of(command, SecretDelete), await self._secrets.secret_refs(command.owner)
        tombstone = SecretRef(body.name, CONTEXT, body.revision)
        await self._secrets.record_secrets(command.owner, [tombstone])
        return {"existed": any(each.name == body.name and not each.deleted for each in known)}


async def _refuse(_: Command) -> Reply:
    raise Refused("A FakeBroker has no cluster, so it has no nodes to fit and no pods to reach.")


def _placement(spec: JobSpec) -> PlacementRecord:
    """On made-up nodes that have what the job asks for first."""
    wanted = options_of(spec.resources)[0].accelerator
    device = Device("fake/gpu", wanted.name or "GPU", "fake", wanted.count) if wanted else None
    nodes = [f"node-{rank}" for rank in range(spec.num_nodes)]
    return PlacementRecord(0, nodes, [device] * spec.num_nodes)
