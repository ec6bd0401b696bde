"""The work done under one lease. Any failure ends all of it, and the next term starts afresh."""

import asyncio
from typing import NoReturn

from broker.store.address import Address
from workers.attempts.deps import Workbench
from workers.attempts.manager import Reporter
from workers.attempts.owned_objects import Companions
from workers.attempts.runner import Attempt
from workers.attempts.upload_copy import Courier
from workers.cluster.addresses import Addresses
from workers.cluster.bootstrap import Prepared
from workers.cluster.cache import Picture
from workers.cluster.owned_object_calls import CompanionCalls
from workers.cluster.pod_calls import PodCalls
from workers.cluster.pod_events import PodEvents
from workers.cluster.quarantine import Quarantine
from workers.cluster.status import Stocktaker
from workers.config.context import Site
from workers.config.settings import Settings
from workers.intake.arq_queue import QueueWorker
from workers.intake.auth import Keyring
from workers.intake.dispatch import Intake
from workers.kube.api import Api
from workers.ledger.attempts import AttemptLedger
from workers.ledger.command_log import Receipts
from workers.ledger.contexts import ContextLedger
from workers.ledger.lease import Lease
from workers.ledger.lines import LineLedger
from workers.ledger.logs import LogLedger
from workers.ledger.owned_objects import CompanionLedger
from workers.ledger.uploads import UploadLedger
from workers.logs.reading import PodLogs
from workers.logs.saver import Scribe
from workers.manifests.ports import ADDRESSED_BY
from workers.outcomes.outcome import Outcome
from workers.outcomes.pod_status import PodView
from workers.placement.placing import Ground
from workers.remote.gateway import Gateway
from workers.scheduler.loop import Launcher
from workers.scheduler.pending_reasons import publish_verdicts
from workers.scheduler.previews import Previews
from workers.secrets.sync import Vault
from workers.secrets.value_cache import Confidences
from workers.wakeups import Doorbells


class Term:
    def __init__(
        self,
        address: Address,
        settings: Settings,
        site: Site,
        api: Api,
        picture: Picture,
        prepared: Prepared,
        lease: Lease,
    ) -> None:
        self._address = address
        self._settings = settings
        self._site = site
        self._picture = picture
        self._lease = lease
        self._tasks = asyncio.TaskGroup()
        self._lines = LineLedger(lease.scripts)
        contexts = ContextLedger(lease.scripts)
        log_ledger = LogLedger(lease.scripts, settings.retention.max_log_bytes)
        self._confidences = Confidences(api, site, log_ledger, prepared.private_key)
        logs = PodLogs(api, site, self._confidences)
        self._scribe = Scribe(
            logs, self._confidences, log_ledger, contexts, Keyring(settings.owners), self._reachable
        )
        attempts = AttemptLedger(lease.scripts, settings.fence)
        companions = CompanionLedger(lease.scripts)
        self._companions = Companions(
            CompanionCalls(api, site, lease.check), companions, attempts, self._tasks
        )
        addressed = site.settings.ports in ADDRESSED_BY
        self._addresses = Addresses(api, site, companions) if addressed else None
        bench = Workbench(
            site,
            picture,
            PodCalls(api, site, lease.check),
            attempts,
            self._scribe,
            self._companions,
            Courier(api, site, UploadLedger(lease.scripts), prepared.private_key, lease.check),
            prepared.nvidia_runtime,
        )
        self._node_shapes = [
            node for each in site.settings.node_shapes for node in each.manifests()
        ]
        self._vault = Vault(api, site, contexts, prepared.private_key, self._confidences)
        self._reporter = Reporter(bench, contexts, self._tasks, self._attempt_changed)
        self._gateway = Gateway(
            address, settings, api, site, logs, prepared.private_key, self._reporter.find
        )
        self._handlers = {
            **self._vault.handlers,
            **self._gateway.handlers,
            **Previews(settings, bench, contexts, self._ground).handlers,
        }
        self._stock = Stocktaker(picture, contexts)
        self._quarantine = Quarantine(
            picture, contexts, site.settings.bad_nodes, self._room_changed
        )
        self._events = PodEvents(api, site, self._reporter.kubernetes_said)
        self._launcher = Launcher(
            settings, bench, self._lines, contexts, self._reporter, self._ground
        )

    async def run(self, bells: Doorbells) -> NoReturn:
        context, scripts, start = self._site.context, self._lease.scripts, self._tasks.create_task
        queue = scripts.keys.context_commands(context)
        intake = Intake(Receipts(scripts), self._handlers, self._settings.owners)
        async with self._tasks:
            try:
                start(self._lease.keep())
                await self._stock.recall()
                await self._quarantine.recall()
                await self._confidences.recall()
                await self._companions.recall()
                await self._take_over()
                if self._addresses:
                    start(self._addresses.watch())
                    start(self._addresses.publish())
                start(self._confidences.sweep())
                start(self._quarantine.run())
                start(self._stock.run())
                start(self._events.run())
                start(self._vault.sweep())
                start(self._reporter.obey_cancels(bells[f"stopping:{context}"]))
                start(self._launcher.hear(bells["lines"]))
                start(self._launcher.run())
                start(publish_verdicts(self._launcher, self._picture, self._lines))
                await QueueWorker(self._address, queue, bells[queue], intake.take).run()
            finally:
                self._picture.observer = None
                self._scribe.close()
                await self._gateway.close()

    async def _take_over(self) -> None:
        await self._reporter.inherit()
        self._picture.observer = self
        for pod in list(self._picture.pods.values()):
            self._reporter.pod_changed(pod)

    def pod_changed(self, pod: PodView) -> None:
        self._reporter.pod_changed(pod)

    def picture_changed(self, *, more_room: bool, nodes: bool) -> None:
        self._stock.bell.ring()
        if nodes:
            self._quarantine.nodes_changed()
            self._reporter.look_again()
        if more_room or nodes:
            self._launcher.bell.ring()

    def _attempt_changed(self, attempt: Attempt, outcome: Outcome | None) -> None:
        for node, reason in attempt.blamed_nodes.items() if outcome else ():
            self._quarantine.strike(node, attempt.job_id, reason)
        self._launcher.attempt_changed(attempt, outcome)

    def _reachable(self, pod: PodView) -> bool:
        return pod.node is not None and self._picture.node_state(pod.node) == "ready"

    def _room_changed(self) -> None:
        self.picture_changed(more_room=True, nodes=False)

    def _ground(self) -> Ground:
        return Ground(
            self._picture.capacity,
            self._picture.sight,
            autoscaler=self._site.settings.autoscaler is not None,
            node_shapes=self._node_shapes,
            seen_lately=self._picture.history.earlier(),
        )
