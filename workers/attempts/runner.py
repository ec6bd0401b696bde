"""One attempt's life: create its pods, follow them, stop what is left, and record the outcome."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import structlog

from broker.model.job import JobSpec, overrides_of
from broker.model.options import contexts_of, options_of
from broker.model.quantities import format_duration
from broker.query.jobs import JobRecord
from broker.store.secret_refs import SecretRef
from workers.attempts.creation import Creation
from workers.attempts.deps import AttemptDeps
from workers.attempts.upload_copy import UploadCopies
from workers.ledger.attempts import PlacementRecord, avoidances_of, decided_outcome
from workers.manifests.gang import peer_annotations
from workers.manifests.inputs import PodInputs
from workers.manifests.naming import pod_name
from workers.outcomes.attempt_outcome import final_outcome, of_rank, outcome_of
from workers.outcomes.avoidance import Avoidance
from workers.outcomes.missing_programs import lacks_a_program, with_programs_named
from workers.outcomes.next_state import settlement_of
from workers.outcomes.node_time import bound_interval_of
from workers.outcomes.outcome import CANCELLED, REFUSALS, Outcome
from workers.outcomes.pod_status import LOST, PodView
from workers.outcomes.progress import PodEvent, ProgressLimiter
from workers.outcomes.timeouts import NodeState, PodTimeouts
from workers.placement.node_health import may_be_the_nodes_fault
from workers.secrets.value_cache import LogSource
from workers.wakeups import Wakeup

# A pod can come and go while a watch is down. One that it has not shown by now is asked for.
_UNSEEN_SECONDS = 10.0
_NODE_IS_BACK = (None, "its node is ready again")

_log = structlog.get_logger()


class AttemptRunner:
    """`inherited` says that it was claimed under another lease."""

    def __init__(
        self, deps: AttemptDeps, job: JobRecord, secrets: Sequence[SecretRef], *, inherited: bool
    ) -> None:
        self.job_id = job.id
        self.owner: str = job.about["owner"]
        self.line: str = job.plan["line"]
        self.number = int(job.fields["attempt"])
        self.placement = PlacementRecord.of(job)
        self.names = [
            pod_name(deps.config.install, job.id, job.about["name"], self.number, rank)
            for rank in range(len(self.placement.devices))
        ]
        self.pods = {n: deps.cache.pods[n] for n in self.names if n in deps.cache.pods}
        self.cancelled = bool(job.fields.keys() & {"cancel", "evacuate", "verdict"})
        self.over = False
        self.avoidance = avoidances_of(job).get(deps.config.context, Avoidance())
        self.blamed_nodes: dict[str, str] = {}
        """Once it is over: the nodes that may have ended it, each with the reason."""
        self.wakeup = Wakeup()
        placed_at = job.attempts()[-1]["placed_at"]
        self.source = LogSource(
            job.id, self.number, self.owner, len(self.names), placed_at, secrets
        )
        deps.log_saver.register(self.source)
        for pod in self.pods.values():
            if pod.deleting:
                deps.log_saver.record(self.source, pod)
        self._onlookers: set[Wakeup] = set()
        self._deps = deps
        self._job = job
        self._secrets = secrets
        self._inherited = inherited
        self._progress = ProgressLimiter()
        self._timeouts = PodTimeouts(deps.config.settings, pinned=bool(self.placement.nodes))
        self._running_since: float | None = None
        self._node_is_silent = job.fields.get("reason") == "NodeNotReady"
        self._expires: float | None = None
        self._introduced = len(self.names) == 1
        self._announced = False

    @property
    def pending(self) -> bool:
        """Whether a pod still needs a node."""
        return not all(name in self.pods and self.pods[name].node for name in self.names)

    def see(self, pod: PodView) -> None:
        pod = self.pods[pod.name] = pod.after(self.pods.get(pod.name))
        if pod.deleting and not pod.gone:
            self._deps.log_saver.record(self.source, pod)
        for wakeup in (self.wakeup, *self._onlookers):
            wakeup.notify()

    @contextmanager
    def watched(self) -> Iterator[Wakeup]:
        """A wakeup that rings when a pod changes, and when the attempt is `over`."""
        self._onlookers.add(wakeup := Wakeup())
        try:
            yield wakeup
        finally:
            self._onlookers.remove(wakeup)

    def hear(self, pod: str, event: PodEvent) -> None:
        self._timeouts.hear(pod, event)
        # A takeover lists old events again, and the watch on nodes tells when a node is back.
        past = event.time <= float(self._job.fields.get("started_at", -1))
        if past or (event.reason == "NodeNotReady" and self._deps.cache.visibility != "nothing"):
            return
        if event.warning or self._running_since is None:
            self._progress.add(event.reason, event.message)
        self.wakeup.notify()

    def cancel(self) -> None:
        self.cancelled = True
        self.wakeup.notify()

    async def run(self, created: Callable[[], None]) -> tuple[Outcome, float]:
        """Returns the outcome, and the seconds for which the pods' names must stay taken."""
        ledger = self._deps.ledger
        spec = await ledger.spec(self._job)
        self._timeouts.provision_timeout = overrides_of(spec).provision_timeout
        if expires := self._job.fields.get("expires"):
            self._expires = time.monotonic() + float(expires) - await ledger.now()
        outcome = await (self._recover() if self._job.state == "running" else self._create(spec))
        created()
        outcome = await self._stop(
            decided_outcome(self._job) or outcome or await self._follow(spec)
        )
        outcome = await self._note_where_not_to_go(await self._explained(outcome), spec)
        settlement = settlement_of(outcome, spec, self._job.fields)
        logged = [pod.rank for pod in self._ranks() if pod.logging]
        bound = bound_interval_of(self._ranks(), ran=self._running_since is not None)
        fence = await ledger.settle(self.job_id, self.number, outcome, settlement, logged, bound)
        self.over = True
        for wakeup in self._onlookers:
            wakeup.notify()
        _log.info(
            "attempt ended",
            job=self.job_id,
            attempt=self.number,
            outcome=outcome.kind,
            reason=outcome.reason,
        )
        return outcome, fence

    async def _note_where_not_to_go(self, outcome: Outcome, spec: JobSpec) -> Outcome:
        """A refusal is final only once no other context is left to try."""
        ledger, context = self._deps.ledger, self._deps.config.context
        avoidances, own = avoidances_of(self._job), self.avoidance
        if outcome.reason in REFUSALS:
            refusing = {context, *(name for name, each in avoidances.items() if each.refusal)}
            if not set(contexts_of(spec.resources) or await ledger.contexts()) - refusing:
                return outcome
            # Without the pod's name, so that like jobs get the same line.
            message = (outcome.message or "").replace(f' "{self.names[0]}"', "")
            own, outcome = (
                Avoidance(refusal=(outcome.reason, message)),
                replace(outcome, kind="withdrawn"),
            )
        elif self.blamed_nodes:
            unable = any(p.node in self.blamed_nodes and not p.started for p in self._ranks())
            own = own.with_nodes(list(self.blamed_nodes), unable=unable)
        if own != self.avoidance:
            await ledger.avoid(self._job, self.number, {**avoidances, context: own})
        return outcome

    async def _explained(self, outcome: Outcome) -> Outcome:
        if not (pod := self.pods.get(self.names[outcome.rank])):
            return outcome
        log_saver, asks = self._deps.log_saver, lacks_a_program(outcome)
        programs = await log_saver.missing_programs(self.source, pod) if asks else ()
        return with_programs_named(outcome, pod.image, programs)

    async def _recover(self) -> Outcome | None:
        """The pods have run, so one that is missing is never made again."""
        ran_for = await self._deps.ledger.now() - float(self._job.fields["started_at"])
        self._running_since = time.monotonic() - ran_for
        for name in self.names:
            if name not in self.pods and (pod := await self._deps.calls.look_up(name)):
                self.pods.setdefault(name, pod)
        return None if len(self.pods) == len(self.names) else LOST

    def _orders(self, spec: JobSpec) -> list[PodInputs]:
        config, option = self._deps.config, options_of(spec.resources)[self.placement.option]
        return [
            PodInputs(
                config, self.owner, spec, option, self._secrets, self.job_id, self.number, rank
            )
            for rank in range(len(self.names))
        ]

    async def _create(self, spec: JobSpec) -> Outcome | None:
        rank_inputs = self._orders(spec)
        return await Creation(self._deps, self, self._tell, inherited=self._inherited).run(
            rank_inputs
        )

    async def _follow(self, spec: JobSpec) -> Outcome:
        delivery = UploadCopies(
            self._deps.copier, self._orders(spec), self.hear, self.wakeup.notify
        )
        async with delivery:
            while True:
                await self._announce(spec)
                await self._report()
                deadlines = self._deadlines(spec)
                if outcome := self._verdict(deadlines):
                    return outcome
                if undelivered := delivery.serve(self._ranks()):
                    return of_rank(*undelivered, self._ranks())
                await self._introduce()
                await self._wait(min((due for due, _ in deadlines), default=math.inf))

    async def _announce(self, spec: JobSpec) -> None:
        """Where the job's ports are, once rank 0 has an address."""
        first = self.pods.get(self.names[0])
        if not self._announced and first and first.address:
            self._announced = True
            if ports := options_of(spec.resources)[self.placement.option].ports:
                await self._deps.owned_objects.announce(first, ports)

    async def _introduce(self) -> None:
        """Lets the ranks start, once each has an address."""
        pods = self._ranks()
        if not self._introduced and all(pod.address for pod in pods):
            self._introduced = True
            annotations = peer_annotations([pod.address for pod in pods])
            annotate = self._deps.calls.annotate
            await asyncio.gather(*(annotate(pod, annotations) for pod in pods if not pod.started))

    async def _report(self) -> None:
        pods = self._ranks()
        for pod in pods:
            if pod.reason:
                self._progress.add(pod.reason, pod.message)
        await self._narrate()
        await self._report_silent_nodes()
        whole = len(pods) == len(self.names)
        if self._running_since is None and whole and all(pod.started for pod in pods):
            self._running_since = time.monotonic()
            await self._deps.ledger.run(self.job_id, self.number)

    async def _report_silent_nodes(self) -> None:
        live = [pod for pod in self._ranks() if not pod.stopped]
        silent = next((pod.node for pod in live if self._node_state(pod) != "ready"), None)
        if not live or self._deps.cache.problem or bool(silent) == self._node_is_silent:
            return
        if silent and self._deps.cache.node_state(silent) == "gone":
            return
        self._node_is_silent = bool(silent)
        news = ("NodeNotReady", f"node {silent} is not ready") if silent else _NODE_IS_BACK
        await self._deps.ledger.progress(self.job_id, self.number, *news)

    async def _tell(self, reason: str, message: str) -> None:
        self._progress.add(reason, message)
        await self._narrate()

    async def _narrate(self) -> None:
        for reason, message in self._progress.take():
            await self._deps.ledger.progress(self.job_id, self.number, reason, message)

    def _deadlines(self, spec: JobSpec) -> list[tuple[float, Outcome]]:
        """None runs out while the cache is not current: the pod may long have moved on."""
        pods, now, pending = self._ranks(), time.monotonic(), self.pending
        deadlines = [
            (limit[0], of_rank(limit[1], pod, pods))
            for pod in pods
            if (limit := self._timeouts.deadline(pod, now, peers_pending=pending))
        ]
        if spec.timeout and self._running_since is not None:
            message = f"it ran for longer than its timeout of {format_duration(spec.timeout)}"
            overdue = Outcome("failed", "DeadlineExceeded", message)
            deadlines.append((self._running_since + spec.timeout, overdue))
        if self._expires is not None and pending:
            message = "no node took it within its queue_timeout"
            deadlines.append((self._expires, Outcome("failed", "QueueTimeout", message)))
        return [] if self._deps.cache.problem else deadlines

    def _verdict(self, deadlines: list[tuple[float, Outcome]]) -> Outcome | None:
        pods = self._ranks()
        if outcome := outcome_of(pods):
            return outcome
        if self.cancelled:
            return CANCELLED
        now = time.monotonic()
        return self._loss() or next((outcome for due, outcome in deadlines if due <= now), None)

    def _loss(self) -> Outcome | None:
        pods = self._ranks()
        if not (lost := next((pod for pod in pods if self._given_up(pod)), None)):
            return None
        if self._node_state(lost) == "ready":
            return of_rank(LOST, lost, pods)
        gone = self._node_state(lost) == "gone"
        message = f"node {lost.node} has {'left the cluster' if gone else 'stopped answering'}"
        return of_rank(Outcome("interrupted", "NodeLost", message), lost, pods)

    async def _stop(self, outcome: Outcome) -> Outcome:
        """Nothing is recorded, and so nothing runs again, while a pod may still be running."""
        suspects = [(pod, outcome) for pod in self._ranks() if pod.rank == outcome.rank]
        if outcome.reason == "StartTimeout" and len(self.names) > 1:
            # A rank that has an address is only waiting for the others.
            suspects = [(pod, outcome) for pod in self._ranks() if not pod.address]
        resumed = "verdict" in self._job.fields
        deleted = {pod.name for pod in self._ranks() if resumed and pod.deleting}
        while left := [pod for pod in self._ranks() if not self._stopped(pod)]:
            # Each time round, because a create that was in doubt can still add a pod.
            if alive := [pod for pod in left if not pod.deleting and pod.name not in deleted]:
                if not deleted:
                    await self._deps.ledger.decide(self.job_id, self.number, outcome)
                deleted.update(pod.name for pod in alive)
                await self._deps.log_saver.before_deleting(self.source, alive)
                await asyncio.gather(*map(self._deps.calls.delete, alive))
            else:
                await self._wait()
        await self._report()
        suspects += [(pod, pod.outcome) for pod in self._ranks() if pod.outcome]
        self.blamed_nodes = {
            pod.node: end.reason or ""
            for pod, end in suspects
            if pod.node and end.kind == "interrupted" and may_be_the_nodes_fault(end.reason)
        }
        if len(self.pods) < len(self.names):
            return outcome  # Whatever some ranks did, the job as a whole never ran.
        # Ranks fail for want of a peer long before its node is known to be lost.
        if outcome.reason == "Error" and (loss := self._loss()) and loss.reason == "NodeLost":
            return loss
        return final_outcome(outcome, self._ranks(), deleted)

    def _ranks(self) -> list[PodView]:
        return [self.pods[name] for name in self.names if name in self.pods]

    def _stopped(self, pod: PodView) -> bool:
        return pod.stopped or self._given_up(pod)

    def _given_up(self, pod: PodView) -> bool:
        now = time.monotonic()
        return self._timeouts.lost_at(pod, self._node_state(pod), now) <= now

    def _node_state(self, pod: PodView) -> NodeState:
        return self._deps.cache.node_state(pod.node) if pod.node else "ready"

    async def _wait(self, deadline: float = math.inf) -> None:
        shown, now = self._deps.cache.pods, time.monotonic()
        unseen = [pod for pod in self.pods.values() if pod.name not in shown and not pod.gone]
        losses = [self._timeouts.lost_at(p, self._node_state(p), now) for p in self.pods.values()]
        moments = [deadline, *(each for each in losses if each > now)]
        seconds = min(min(moments) - now, _UNSEEN_SECONDS if unseen else math.inf)
        if not await self.wakeup.wait(None if seconds == math.inf else seconds):
            for pod in unseen:
                found = await self._deps.calls.look_up(pod.name)
                if pod.name not in shown:
                    self.see(found or pod.vanished())
