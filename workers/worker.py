"""One context's life: reach the cluster, wait for the lease, serve a term, and start over."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from typing import NoReturn

import structlog
from redis.asyncio import Redis
from redis.exceptions import RedisError

from broker.model.sealing import public_key_of
from broker.store.address import Address
from broker.store.connection import explained
from broker.store.keys import Keys
from workers.backoff import Backoff
from workers.cluster.picture import Picture
from workers.cluster.preparation import Prepared, prepare
from workers.intake import JobCommands
from workers.kube.api import Api
from workers.kube.contexts import KubeContext
from workers.kube.errors import KubeError
from workers.ledger.commands import CommandLedger
from workers.ledger.lease import Lease, register
from workers.ledger.scripts import LeaseLost, Scripts
from workers.pods.order import Site
from workers.queue import QueueWorker
from workers.settings import Settings
from workers.signals import Doorbells
from workers.term import Term

_STANDBY_POLL_SECONDS = 0.5
_TROUBLE_SECONDS = 60

_log = structlog.get_logger()


class ContextWorker:
    """Outages of Redis and of the cluster are outlived. Any other error is raised."""

    def __init__(
        self,
        address: Address,
        settings: Settings,
        context: KubeContext,
        site: Site,
        allowed: list[str],
    ) -> None:
        self._address = address
        self._keys = Keys(address.prefix)
        self._settings = settings
        self._context = context
        self._site = site
        self._allowed = allowed
        self._id = secrets.token_hex(8)
        self._bells = Doorbells()
        self._redis: Redis = address.connect(timeout=30)

    async def run(self) -> None:
        structlog.contextvars.bind_contextvars(context=self._site.context)
        own = self._site.settings
        api = Api(self._context, concurrency=own.api_concurrency, strict_tls=own.strict_tls)
        picture = Picture(api, self._site)
        async with self._redis, api, asyncio.TaskGroup() as tasks:
            tasks.create_task(self._persist(lambda: self._bells.listen(self._redis, self._keys)))
            tasks.create_task(self._persist(self._take_shared_commands))
            tasks.create_task(picture.run())
            tasks.create_task(self._persist(lambda: self._serve(api, picture)))

    async def _take_shared_commands(self) -> NoReturn:
        queue = self._keys.commands
        intake = JobCommands(CommandLedger(Scripts(self._redis, self._keys.prefix))).intake
        await QueueWorker(self._address, queue, self._bells[queue], intake.take).run()

    async def _serve(self, api: Api, picture: Picture) -> NoReturn:
        site = self._site
        await register(self._redis, self._keys.prefix, self._allowed)
        prepared = await self._reach(api)
        lease = Lease(self._redis, self._keys.prefix, site.context, self._id, self._settings.lease)
        identity = public_key_of(prepared.private_key)
        try:
            if not await lease.acquire(identity, site.namespace):
                _log.info("standing by: another worker has this context")
                while not await lease.acquire(identity, site.namespace):
                    await self._bells[f"lease:{site.context}"].wait(_STANDBY_POLL_SECONDS)
            _log.info("serving", server=self._context.server, namespace=site.namespace)
            term = Term(self._settings, site, api, picture, prepared, lease)
            await term.run(self._address, self._bells)
        finally:
            await lease.release()

    async def _reach(self, api: Api) -> Prepared:
        backoff, context = Backoff(0.5, 10), self._site.context
        scripts = Scripts(self._redis, self._keys.prefix)
        while True:
            bound = await scripts.read("HGET", self._keys.context(context), "identity")
            try:
                return await prepare(api, self._site, bound)
            except KubeError as error:
                _log.warning("cannot use the cluster yet; see `broker check`", error=str(error))
                await self._redis.set(self._keys.trouble(context), str(error), ex=_TROUBLE_SECONDS)
            await backoff.sleep()

    async def _persist(self, work: Callable[[], Awaitable[object]]) -> NoReturn:
        backoff, clock = Backoff(0.1, 2), asyncio.get_running_loop().time
        while True:
            began = clock()
            try:
                await work()
            except* LeaseLost:
                _log.warning("the lease was lost")
            except* (RedisError, OSError) as errors:
                _log.warning("trying again", error=str(explained(first(errors), self._address)))
            if clock() - began > 10:
                backoff.reset()
            await backoff.sleep()


def first(error: Exception) -> Exception:
    """Out of the groups that tasks wrap it in."""
    return first(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error
