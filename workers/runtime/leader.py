"""The work done under one lease. Any failure ends all of it, and the next term starts afresh."""

import asyncio
from typing import NoReturn

from broker.store.address import Address
from workers.attempts.deps import AttemptDeps
from workers.attempts.manager import AttemptManager
from workers.attempts.owned_objects import OwnedObjects
from workers.attempts.runner import AttemptRunner
from workers.attempts.upload_copy import UploadCopier
from workers.cluster.addresses import Addresses
from workers.cluster.bootstrap import Bootstrap
from workers.cluster.cache import ClusterCache
from workers.cluster.owned_object_calls import OwnedObjectCalls
from workers.cluster.pod_calls import PodCalls
from workers.cluster.pod_events import PodEvents
from workers.cluster.quarantine import Quarantine
from workers.cluster.status import StatusPublisher
from workers.config.context import ContextConfig
from workers.config.settings import Settings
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
from workers.outcomes.outcome import Outcome
from workers.outcomes.pod_status import PodView
from workers.placement.placing import ClusterState
from workers.remote.gateway import Gateway
from workers.scheduler.loop import SchedulingLoop
from workers.scheduler.pending_reasons import publish_verdicts
from workers.scheduler.previews import Previews
from workers.secrets.sync import SecretSync
from workers.secrets.value_cache import SecretValueCache
from workers.wakeups import WakeupListener


class LeaderSession:
    def __init__(
        self,
        address: Address,
        settings: Settings,
        config: ContextConfig,
        api: Api,
        cache: ClusterCache,
        prepared: Bootstrap,
        lease: Lease,
    ) -> None:
        self._address = address
        self._settings = settings
        self._config = config
        self._cache = cache
        self._lease = lease
        self._tasks = asyncio.TaskGroup()
        self._lines = LineLedger(lease.scripts)
        contexts = ContextLedger(lease.scripts)
        log_ledger = LogLedger(lease.scripts, settings.retention.max_log_bytes)
        self._secret_values = SecretValueCache(api, config, log_ledger, prepared.private_key)
        logs = PodLogs(api, config, self._secret_values)
        self._log_saver = LogSaver(
            logs,
            self._secret_values,
            log_ledger,
            contexts,
            Authenticator(settings.owners),
            self._reachable,
        )
        attempts = AttemptLedger(lease.scripts, settings.fence)
        owned_objects = OwnedObjectLedger(lease.scripts)
        self._owned_objects = OwnedObjects(
            OwnedObjectCalls(api, config, lease.check), owned_objects, attempts, self._tasks
        )
        addressed = config.settings.ports in ADDRESSED_BY
        self._addresses = Addresses(api, config, owned_objects) if addressed else None
        deps = AttemptDeps(
            config,
            cache,
            PodCalls(api, config, lease.check),
            attempts,
            self._log_saver,
            self._owned_objects,
            UploadCopier(
                api, config, UploadLedger(lease.scripts), prepared.private_key, lease.check
            ),
            prepared.nvidia_runtime,
        )
        self._node_shapes = [
            node for each in config.settings.node_shapes for node in each.manifests()
        ]
        self._secret_sync = SecretSync(
            api, config, contexts, prepared.private_key, self._secret_values
        )
        self._attempts = AttemptManager(deps, contexts, self._tasks, self._attempt_changed)
        self._gateway = Gateway(
            address, settings, api, config, logs, prepared.private_key, self._attempts.find
        )
        self._handlers = {
            **self._secret_sync.handlers,
            **self._gateway.handlers,
            **Previews(settings, deps, contexts, self._cluster).handlers,
        }
        self._stock = StatusPublisher(cache, contexts)
        self._quarantine = Quarantine(
            cache, contexts, config.settings.bad_nodes, self._room_changed
        )
        self._events = PodEvents(api, config, self._attempts.kubernetes_said)
        self._loop = SchedulingLoop(
            settings, deps, self._lines, contexts, self._attempts, self._cluster
        )

    async def run(self, wakeups: WakeupListener) -> NoReturn:
        context, scripts, start = self._config.context, self._lease.scripts, self._tasks.create_task
        queue = scripts.keys.context_commands(context)
        intake = Dispatcher(CommandLog(scripts), self._handlers, self._settings.owners)
        async with self._tasks:
            try:
                start(self._lease.keep())
                await self._stock.load()
                await self._quarantine.load()
                await self._secret_values.load()
                await self._owned_objects.load()
                await self._take_over()
                if self._addresses:
                    start(self._addresses.watch())
                    start(self._addresses.publish())
                start(self._secret_values.sweep())
                start(self._quarantine.run())
                start(self._stock.run())
                start(self._events.run())
                start(self._secret_sync.sweep())
                start(self._attempts.obey_cancels(wakeups[f"stopping:{context}"]))
                start(self._loop.hear(wakeups["lines"]))
                start(self._loop.run())
                start(publish_verdicts(self._loop, self._cache, self._lines))
                await QueueWorker(self._address, queue, wakeups[queue], intake.take).run()
            finally:
                self._cache.observer = None
                self._log_saver.close()
                await self._gateway.close()

    async def _take_over(self) -> None:
        await self._attempts.inherit()
        self._cache.observer = self
        for pod in list(self._cache.pods.values()):
            self._attempts.pod_changed(pod)

    def pod_changed(self, pod: PodView) -> None:
        self._attempts.pod_changed(pod)

    def cache_changed(self, *, more_room: bool, nodes: bool) -> None:
        self._stock.wakeup.notify()
        if nodes:
            self._quarantine.nodes_changed()
            self._attempts.look_again()
        if more_room or nodes:
            self._loop.wakeup.notify()

    def _attempt_changed(self, attempt: AttemptRunner, outcome: Outcome | None) -> None:
        for node, reason in attempt.blamed_nodes.items() if outcome else ():
            self._quarantine.strike(node, attempt.job_id, reason)
        self._loop.attempt_changed(attempt, outcome)

    def _reachable(self, pod: PodView) -> bool:
        return pod.node is not None and self._cache.node_state(pod.node) == "ready"

    def _room_changed(self) -> None:
        self.cache_changed(more_room=True, nodes=False)

    def _cluster(self) -> ClusterState:
        return ClusterState(
            self._cache.capacity,
            self._cache.visibility,
            autoscaler=self._config.settings.autoscaler is not None,
            node_shapes=self._node_shapes,
            seen_lately=self._cache.history.earlier(),
        )
