"""What a context's leader runs. This module only builds the parts and wires them together."""

import asyncio
from contextlib import AsyncExitStack
from typing import NoReturn

from broker.store.address import Address
from workers.artifacts.store import ArtifactStore
from workers.attempts.deps import AttemptDeps
from workers.attempts.manager import AttemptManager
from workers.attempts.output_collection import OutputCollector
from workers.attempts.owned_objects import OwnedObjects
from workers.attempts.upload_copy import UploadCopier
from workers.clock import Clock
from workers.cluster.addresses import Addresses
from workers.cluster.bootstrap import Bootstrap
from workers.cluster.cache import ClusterCache
from workers.cluster.facts_cache import FactsCache
from workers.cluster.owned_object_calls import OwnedObjectCalls
from workers.cluster.pod_calls import PodCalls
from workers.cluster.pod_events import PodEvents
from workers.cluster.quarantine import Quarantine
from workers.cluster.status import StatusPublisher
from workers.config.context import ContextConfig
from workers.config.live import LiveSettings
from workers.intake.arq_queue import QueueWorker
from workers.intake.auth import Authenticator
from workers.intake.dispatch import Dispatcher
from workers.kube.api import Api
from workers.ledger.attempts import AttemptLedger
from workers.ledger.command_log import CommandLog
from workers.ledger.contexts import ContextLedger
from workers.ledger.lease import Lease
from workers.ledger.lines import LineLedger
from workers.ledger.logs import LogLedger
from workers.ledger.owned_objects import OwnedObjectLedger
from workers.ledger.uploads import UploadLedger
from workers.logs.reading import PodLogs
from workers.logs.saver import LogSaver
from workers.manifests.ports import ADDRESSED_BY
from workers.remote.gateway import Gateway
from workers.scheduler.lines import Line
from workers.scheduler.previews import Previews
from workers.scheduler.service import SchedulerService
from workers.secrets.records import SecretRecords
from workers.secrets.sync import SecretSync
from workers.secrets.value_cache import SecretValueCache
from workers.wakeups import Topic, WakeupListener


class LeaderSession:
    """All the work under one lease. Any failure ends all of it, and the next starts afresh."""

    def __init__(
        self,
        address: Address,
        live: LiveSettings,
        config: ContextConfig,
        api: Api,
        cache: ClusterCache,
        bootstrap: Bootstrap,
        lease: Lease,
        compiled: dict[str, Line],
    ) -> None:
        settings = live.current
        clock, scripts, key = Clock(), lease.scripts, bootstrap.private_key
        self._address, self._context, self._cache, self._lease = (
            address,
            config.context,
            cache,
            lease,
        )
        self._tasks = asyncio.TaskGroup()

        # The cluster.
        contexts = ContextLedger(scripts)
        self._facts = FactsCache(api, config, bootstrap.survey)
        self._status = StatusPublisher(cache, contexts)
        self._quarantine = Quarantine(cache, contexts, config.settings.bad_nodes, clock)

        # Secrets, artifacts and logs.
        self._artifacts = ArtifactStore(scripts, settings, key)
        self._secrets = SecretRecords(scripts)
        self._secret_values = SecretValueCache(api, config, self._secrets, key)
        self._secret_sync = SecretSync(api, config, self._secrets, key, self._secret_values)
        logs = PodLogs(api, config, self._secret_values)
        self._log_saver = LogSaver(
            logs,
            self._secret_values,
            LogLedger(scripts, settings.retention.max_log_bytes),
            self._secrets,
            Authenticator(live),
            cache,
            self._artifacts,
            settings.artifacts.log_limit,
        )

        # Attempts.
        attempts, objects = AttemptLedger(scripts, settings.fence), OwnedObjectLedger(scripts)
        calls = PodCalls(api, config, lease.check)
        self._owned_objects = OwnedObjects(
            OwnedObjectCalls(api, config, lease.check), objects, attempts, self._tasks
        )
        deps = AttemptDeps(
            config,
            clock,
            cache,
            calls,
            attempts,
            self._log_saver,
            self._owned_objects,
            UploadCopier(api, config, UploadLedger(scripts), self._artifacts, key, lease.check),
            self._facts,
            OutputCollector(api, config, self._artifacts, Authenticator(live)),
        )
        self._attempts = AttemptManager(deps, contexts, self._tasks)
        self._events = PodEvents(api, config, self._attempts.on_event)
        addressed = config.settings.ports in ADDRESSED_BY
        self._addresses = Addresses(api, config, objects) if addressed else None

        # Scheduling.
        self._scheduler = SchedulerService(
            live,
            config,
            clock,
            cache,
            self._facts,
            LineLedger(scripts),
            calls,
            self._attempts,
            self._tasks,
            compiled,
        )

        # The context's own queue.
        self._gateway = Gateway(
            address, live, api, config, logs, self._artifacts, key, self._attempts.find
        )
        previews = Previews(config, cache, self._secrets, self._facts, self._scheduler.loop)
        self._dispatcher = Dispatcher(CommandLog(scripts), live)
        for part in (self._secret_sync, self._gateway, previews):
            self._dispatcher.handlers |= part.handlers

    async def run(self, wakeups: WakeupListener) -> NoReturn:
        start, queue = (
            self._tasks.create_task,
            self._lease.scripts.keys.context_commands(self._context),
        )
        async with self._tasks, AsyncExitStack() as stack:
            stack.push_async_callback(self._gateway.close)
            stack.callback(self._log_saver.close)
            start(self._lease.keep())
            for part in (self._status, self._quarantine, self._secret_values, self._owned_objects):
                await part.load()
            await self._attempts.inherit(self._secrets)
            self._connect(stack)
            if self._addresses:
                start(self._addresses.watch())
                start(self._addresses.publish())
            start(self._facts.run())
            start(self._status.run())
            start(self._status.keep_history())
            start(self._quarantine.run())
            start(self._events.run())
            start(self._secret_values.sweep())
            start(self._secret_sync.sweep())
            start(self._attempts.follow_stop_requests(wakeups.of(Topic.STOPPING, self._context)))
            self._scheduler.start(stack, wakeups.of(Topic.LINES))
            dispatch = self._dispatcher.dispatch
            await QueueWorker(self._address, queue, wakeups.of_queue(queue), dispatch).run()

    def _connect(self, stack: AsyncExitStack) -> None:
        """The cache outlives the session, so each connection ends with `stack`."""
        cache, attempts, quarantine = self._cache, self._attempts, self._quarantine
        for connection in (
            cache.changed.connected(self._status.wakeup.notify),
            cache.nodes_changed.connected(self._status.nodes_changed.notify),
            cache.pod_changed.connected(attempts.on_pod),
            cache.claim_added.connected(attempts.on_claim),
            cache.nodes_changed.connected(quarantine.on_nodes_changed),
            cache.nodes_changed.connected(attempts.on_nodes_changed),
            attempts.ended.connected(lambda a, end: quarantine.strike(a.job.id, end.suspect_nodes)),
        ):
            stack.enter_context(connection)
