"""Serving one context: reach the cluster, wait for the lease, lead, and start over."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NoReturn

import structlog
from redis.asyncio import Redis
from redis.exceptions import RedisError

from broker.errors import BrokerError, InvalidInput
from broker.model.sealing import public_key_of
from broker.store.address import Address
from broker.store.connection import explained
from broker.store.keys import Keys
from workers.admin.check_context import remedy_for
from workers.backoff import Backoff
from workers.clock import Clock
from workers.cluster.bootstrap import Bootstrap, prepare
from workers.cluster.cache import ClusterCache
from workers.cluster.finalizers import release_dying_namespace
from workers.cluster.informers import Informers
from workers.cluster.selection import config_of
from workers.kube.api import Api
from workers.kube.auth.contexts import Contexts, KubeContext
from workers.kube.errors import KubeError
from workers.kube.transport import RequestCounts
from workers.ledger.lease import IdentityClash, Lease, register
from workers.ledger.memory import watch_memory
from workers.ledger.scripts import LeaseLost, Scripts
from workers.monitoring.health import Health, Role
from workers.runtime.leader import LeaderSession
from workers.runtime.rules_sync import RulesSync
from workers.runtime.shared_tasks import SharedTasks
from workers.scheduler.lines import Line
from workers.wakeups import Topic, WakeupListener

_STANDBY_POLL_SECONDS = 0.5
_PROBLEM_SECONDS = 60
_IDENTITY_POLLS = 6

_log = structlog.get_logger()


class _EntryChangedError(Exception):
    """The kubeconfig now says something else of a context that could not be reached."""


class ContextWorker:
    """Serves one context, as its leader or a standby.

    Outages of Redis and of the cluster are outlived. Any other error is raised.

    `rules` and `allowed` are shared by the workers of one process. `load` reads the kubeconfig
    again.
    """

    def __init__(
        self,
        address: Address,
        rules: RulesSync,
        context: KubeContext,
        allowed: list[str],
        load: Callable[[], Contexts],
    ) -> None:
        self._address = address
        self._keys = Keys(address.prefix)
        self._rules = rules
        self._settings = rules.live
        self._context = context
        self._config = config_of(self._settings.current, context, address.prefix)
        self._load = load
        self._allowed = allowed
        self._id = secrets.token_hex(8)
        self._wakeups = WakeupListener()
        self._redis: Redis = address.connect(timeout=30)
        self._shared_tasks = SharedTasks(address, self._redis, rules, self._wakeups)
        self._role: Role = "connecting"
        self._cache: ClusterCache | None = None
        self._compiled: dict[str, Line] = {}
        self._counts = RequestCounts()
        self._identity_problem = ""

    async def run(self) -> None:
        structlog.contextvars.bind_contextvars(context=self._config.context)
        async with self._redis:
            while True:
                try:
                    await self._work()
                except* _EntryChangedError:
                    _log.info("the kubeconfig entry has changed", server=self._context.server)
                except* BrokerError:
                    self._role, self._cache = "refused", None
                    raise

    def health(self) -> Health:
        cache = self._cache
        return Health(
            self._config.context,
            self._role,
            current=cache is not None and not cache.problem,
            watch_ages=cache.watch_ages() if cache else {},
            api_requests=self._counts.requests,
            api_errors=self._counts.errors,
            pods_forbidden=self._counts.pods_forbidden,
        )

    async def _work(self) -> None:
        own = self._config.settings
        api = Api(
            self._context,
            concurrency=own.api_concurrency,
            strict_tls=own.strict_tls,
            counts=self._counts,
        )
        cache = self._cache = ClusterCache(self._config, Clock())
        self._compiled = {}
        informers = Informers(api, self._config, cache)
        async with api, asyncio.TaskGroup() as tasks:
            tasks.create_task(
                self._restart_on_outage(lambda: self._wakeups.listen(self._redis, self._keys))
            )
            memory = partial(watch_memory, self._redis, self._keys, self._config.context)
            for task in (*self._shared_tasks.tasks, memory):
                tasks.create_task(self._restart_on_outage(task))
            tasks.create_task(informers.run())
            tasks.create_task(self._restart_on_outage(lambda: self._serve(api, cache)))

    async def _serve(self, api: Api, cache: ClusterCache) -> NoReturn:
        config = self._config
        await register(self._redis, self._keys.prefix, self._allowed)
        bootstrap = await self._connect(api)
        lease = Lease(
            self._redis, self._keys.prefix, config.context, self._id, self._settings.current.lease
        )
        identity = public_key_of(bootstrap.private_key)
        try:
            if not await lease.acquire(identity, config.namespace):
                self._role = "standby"
                if lease.paused:
                    _log.info("standing by: the installation is paused")
                else:
                    _log.info("standing by: another worker has this context")
                while not await lease.acquire(identity, config.namespace):
                    await self._wakeups.of(Topic.LEASE, config.context).wait(_STANDBY_POLL_SECONDS)
            self._role = "active"
            await self._rules.refresh()
            _log.info("serving", server=self._context.server, namespace=config.namespace)
            session = LeaderSession(
                self._address, self._settings, config, api, cache, bootstrap, lease, self._compiled
            )
            await session.run(self._wakeups)
        except IdentityClash:
            await self._unregister_if_unbound()
            raise
        finally:
            self._role = "connecting"
            await lease.release()
            if cache.pods and (task := asyncio.current_task()) and task.cancelling():
                await release_dying_namespace(api, config)

    async def _connect(self, api: Api) -> Bootstrap:
        backoff, said = Backoff(0.5, 10), ""
        await self._report(f"waiting for an answer from {self._context.server}")
        while True:
            bound = await self._bound_identity()
            try:
                bootstrap = await prepare(api, self._config, bound)
            except IdentityClash as clash:
                await self._await_identity(clash, bound)
                continue
            except KubeError as error:
                if str(error) != said:
                    said, remedy = str(error), remedy_for(error, self._context)
                    _log.warning("cannot use the cluster yet", error=said, remedy=remedy)
                await self._report(said)
            else:
                await self._redis.delete(self._keys.context_error(self._config.context))
                return bootstrap
            await backoff.sleep()
            self._follow_kubeconfig()

    async def _await_identity(self, clash: IdentityClash, bound: str | None) -> None:
        """The worker stays up, since it may be the only one that can obey a `forget`.

        It returns when it is worth looking at the cluster again.
        """
        scripts = Scripts(self._redis, self._keys.prefix, self._config.context)
        left, active = await scripts.run("context_await_identity")
        problem = str(clash)
        if active:
            problem += (
                f" Before `forget`, give up its {active} active jobs with `broker requeue "
                f"--context {self._config.context} --owner OWNER`."
            )
        while left > 0:
            await asyncio.sleep(_STANDBY_POLL_SECONDS)
            before, (left, _) = left, await scripts.run("context_await_identity")
            if left > before:
                raise clash  # Another worker is serving the name, so this is the wrong cluster.
        if problem != self._identity_problem:
            self._identity_problem = problem
            _log.error("cannot serve the context yet", error=problem)
        await self._report(problem)
        for _ in range(_IDENTITY_POLLS):
            if await self._bound_identity() == bound:
                await asyncio.sleep(_STANDBY_POLL_SECONDS)

    def _follow_kubeconfig(self) -> None:
        """Even a new server is safe to follow: the identity check comes before any job."""
        old = self._context
        try:
            new = self._load().by_name.get(old.name, old)
        except InvalidInput:
            return  # Someone may be half way through editing it.
        if (new, new.cluster) != (old, old.cluster):
            self._context = new
            self._config = config_of(self._settings.current, new, self._keys.prefix)
            raise _EntryChangedError

    async def _report(self, problem: str) -> None:
        """`broker contexts` shows it for as long as no worker holds the lease."""
        await self._redis.set(
            self._keys.context_error(self._config.context), problem, ex=_PROBLEM_SECONDS
        )

    async def _bound_identity(self) -> str | None:
        record = self._keys.context(self._config.context)
        bound: str | None = await Scripts(self._redis, self._keys.prefix).read(
            "HGET", record, "identity"
        )
        return bound

    async def _unregister_if_unbound(self) -> None:
        """A refused name never has its say, so a job that fits nowhere would wait for ever."""
        if await Scripts(self._redis, self._keys.prefix, self._config.context).run(
            "context_unregister"
        ):
            self._allowed.remove(self._config.context)

    async def _restart_on_outage(self, work: Callable[[], Awaitable[object]]) -> NoReturn:
        backoff, clock = Backoff(0.1, 2), asyncio.get_running_loop().time
        while True:
            began = clock()
            try:
                await asyncio.ensure_future(work())
            except* LeaseLost:
                _log.warning("the lease was lost")
            except* (RedisError, OSError) as errors:
                _log.warning("trying again", error=str(explained(first(errors), self._address)))
            # A task group that fails while it is being cancelled reports only the failure.
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError
            if clock() - began > 10:
                backoff.reset()
            await backoff.sleep()


def first(error: Exception) -> Exception:
    """Out of the groups that tasks wrap it in."""
    return first(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error
