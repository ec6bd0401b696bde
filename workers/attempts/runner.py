"""One attempt's life: create its pods, follow them, stop what is left, and record the outcome."""

import asyncio
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import structlog

from broker.model.job import JobSpec, is_preemptible, overrides_of
from broker.model.options import contexts_of, options_of
from broker.model.quantities import format_duration
from broker.model.reasons import Reason
from broker.store.job_record import JobRecord
from broker.store.secret_refs import SecretRef
from workers.attempts.creation import PodCreation
from workers.attempts.deps import AttemptDeps
from workers.attempts.output_collection import OutputCollections
from workers.attempts.pods import AttemptPods
from workers.attempts.reporting import ProgressReporter
from workers.attempts.upload_copy import UploadCopies
from workers.attempts.upstream import read_upstream
from workers.ledger.attempts import (
    AttemptFacts,
    PlacementRecord,
    avoidances_of,
    stop_requests,
    stop_under_way,
)
from workers.manifests.gang import peer_annotations
from workers.manifests.inputs import PodInputs, Upstream
from workers.manifests.naming import pod_name
from workers.outcomes.attempt_outcome import final_outcome, of_rank, outcome_of, suspect_nodes
from workers.outcomes.avoidance import Avoidance
from workers.outcomes.missing_programs import lacks_a_program, with_programs_named
from workers.outcomes.next_state import next_state
from workers.outcomes.node_time import bound_interval_of
from workers.outcomes.outcome import PERMANENT_REFUSALS, Outcome, StopRequest
from workers.outcomes.pod_status import LOST
from workers.outcomes.progress import PodEvent
from workers.secrets.value_cache import LogSource

# Each holds every rank's address. More at once would slow the API server down for everyone.
_ANNOTATIONS_AT_ONCE = 8
_log = structlog.get_logger()


class AttemptEnd(NamedTuple):
    """What the rest of the worker learns when an attempt is over."""

    outcome: Outcome
    suspect_nodes: dict[str, str]
    """The nodes that may be at fault, each with the reason."""
    fence: float
    """The seconds for which the names of its pods must stay taken."""


class AttemptRunner:
    """Sees one attempt through. `inherited` says that it was claimed under another lease."""

    def __init__(
        self,
        deps: AttemptDeps,
        job: JobRecord,
        secrets: Sequence[SecretRef],
        lacking: Sequence[str],
        *,
        inherited: bool,
    ) -> None:
        self.job = job
        self.placement = PlacementRecord.of(job)
        self.over = False
        self.stopping = False
        self.preemptible = False
        """False until its spec has been read."""
        ranks = len(self.placement.devices)
        self.source = LogSource(
            job.id, job.attempt, job.owner, ranks, job.placement.placed_at, secrets, lacking
        )
        deps.log_saver.register(self.source)
        names = [
            pod_name(deps.config.install, job.id, job.name, job.attempt, rank)
            for rank in range(ranks)
        ]
        self.pods = AttemptPods(deps, names, self.source, pinned=bool(self.placement.nodes))
        self.stop_request = stop_under_way(job) or next(iter(stop_requests(job)), None)
        self._deps = deps
        self._inherited = inherited
        self._progress = ProgressReporter(deps, job, self.pods)
        self._avoidance = avoidances_of(job).get(deps.config.context, Avoidance())

    @property
    def running_since(self) -> float | None:
        """Monotonic time."""
        return self._progress.running_since

    def on_event(self, pod: str, event: PodEvent) -> None:
        self.pods.timeouts.on_event(pod, event)
        self._progress.on_event(event)
        self.pods.wakeup.notify()

    def on_stop_request(self, job: JobRecord) -> None:
        """`job` is the record as it stands now that someone has asked to stop the attempt."""
        self.job = job
        self.stop_request = self.stop_request or next(iter(stop_requests(job)), None)
        self.pods.wakeup.notify()

    async def spec(self) -> JobSpec:
        return await self._deps.ledger.spec(self.job)

    async def run(self, created: Callable[[], None]) -> AttemptEnd:
        """`created` is called once no more pods are to be created."""
        spec = await self.spec()
        await self.pods.take_turn()
        self.preemptible = is_preemptible(spec)
        inputs = self._inputs(spec, await read_upstream(self._deps.ledger, self.job, spec))
        failure = await (self._recover() if self.job.started_at else self._create(inputs))
        created()
        async with OutputCollections(
            self._deps.collector, self.source, spec.outputs, self.pods.reachable
        ) as outputs:
            request = stop_under_way(self.job) or failure or await self._follow(inputs, outputs)
            self.stopping = True
            await self._collect(request.cause, spec, outputs)
            outcome = await self._stop(request)
            outputs.update(self.pods)
            remark = await outputs.finish()
        suspects = suspect_nodes(request.cause, list(self.pods))
        outcome = await self._send_elsewhere(await self._explained(outcome), spec, suspects)
        return AttemptEnd(outcome, suspects, await self._record(outcome, spec, remark))

    def _inputs(self, spec: JobSpec, upstream: Upstream | None) -> list[PodInputs]:
        job, option = self.job, options_of(spec.resources)[self.placement.option]
        first = PodInputs(
            self._deps.config,
            job.owner,
            spec,
            option,
            self.source.secrets,
            job.id,
            job.attempt,
            upstream=upstream,
            network=self.placement.network,
            affinity=self.placement.affinity,
        )
        return [first, *(replace(first, rank=rank) for rank in range(1, len(self.pods.names)))]

    async def _create(self, inputs: Sequence[PodInputs]) -> StopRequest | None:
        if (network := self.placement.network) and network.problem:
            await self._progress.say(Reason.SLOW_NETWORK, network.problem)
        creation = PodCreation(
            self._deps, self, self._progress, self._avoidance.nodes, inherited=self._inherited
        )
        return await creation.run(inputs)

    async def _recover(self) -> StopRequest | None:
        """The pods have run, so one that is missing is never made again."""
        ran_for = await self._deps.ledger.now() - (self.job.started_at or 0)
        self._progress.running_since = self._deps.clock.monotonic() - ran_for
        for rank, name in enumerate(self.pods.names):
            if not self.pods.of_rank(rank) and (pod := await self._deps.calls.look_up(name)):
                self.pods.add(pod)
        return None if self.pods.complete else StopRequest(LOST)

    async def _follow(self, inputs: Sequence[PodInputs], outputs: OutputCollections) -> StopRequest:
        """Returns once the pods have ended, or there is a cause to stop them."""
        pods, spec, ports = self.pods, inputs[0].spec, inputs[0].option.ports
        pods.timeouts.provision_timeout = overrides_of(spec).provision_timeout
        queue_deadline = await self._queue_deadline()
        introduced = len(inputs) == 1
        copies = UploadCopies(self._deps.copier, inputs, self.on_event, pods.wakeup.notify)
        async with copies:
            while True:
                if ports and (first := pods.of_rank(0)) and first.address:
                    await self._deps.owned_objects.publish_ports(first, ports)
                    ports = ()
                await self._progress.update()
                outputs.update(pods)
                deadlines = self._deadlines(spec, queue_deadline)
                if request := self._cause_to_stop(deadlines):
                    return request
                if failed := copies.update(pods):
                    return StopRequest(of_rank(*failed, list(pods)))
                introduced = introduced or await self._introduce_ranks()
                await pods.wait(min((due for due, _ in deadlines), default=math.inf))

    async def _queue_deadline(self) -> float:
        if self.job.expires is None:
            return math.inf
        return self.job.expires - await self._deps.ledger.now() + self._deps.clock.monotonic()

    def _deadlines(self, spec: JobSpec, queue_deadline: float) -> list[tuple[float, Outcome]]:
        """No deadline applies while the cache is out of date: the pod may long have moved on."""
        deadlines = self.pods.deadlines()
        if spec.timeout and (since := self._progress.running_since) is not None:
            message = f"it ran for longer than its timeout of {format_duration(spec.timeout)}"
            overdue = Outcome("failed", Reason.DEADLINE_EXCEEDED, message)
            deadlines.append((since + spec.timeout, overdue))
        if self.pods.pending:
            message = "no node took it within its queue_timeout"
            deadlines.append((queue_deadline, Outcome("failed", Reason.QUEUE_TIMEOUT, message)))
        return [] if self._deps.cache.problem else deadlines

    def _cause_to_stop(self, deadlines: Sequence[tuple[float, Outcome]]) -> StopRequest | None:
        if ended := outcome_of(list(self.pods)):
            return StopRequest(ended)
        if self.stop_request:
            return self.stop_request
        now = self._deps.clock.monotonic()
        cause = self.pods.loss() or next((each for due, each in deadlines if due <= now), None)
        return StopRequest(cause) if cause else None

    async def _introduce_ranks(self) -> bool:
        """Lets the ranks start, once each has an address. Returns whether it has."""
        if not all(addresses := [pod.address for pod in self.pods]):
            return False
        annotations = peer_annotations(addresses)
        waiting = iter([pod for pod in self.pods if not pod.started])

        async def annotate() -> None:
            for pod in waiting:
                await self._deps.calls.annotate(pod, annotations)

        await asyncio.gather(*(annotate() for _ in range(_ANNOTATIONS_AT_ONCE)))
        return True

    async def _collect(self, cause: Outcome, spec: JobSpec, outputs: OutputCollections) -> None:
        """Before any pod is deleted. A job that is stopped only to run again is not held up."""
        if not spec.outputs:
            return
        job = self.job
        outputs.update(self.pods)
        if next_state(cause, spec, job.retries_used, stop_requests(job)).state != "queued":
            await outputs.before_deleting(list(self.pods))
        if cause.kind == "succeeded":
            await self._progress.say(Reason.COLLECTING, "collecting its outputs")
            await outputs.finish()  # Ranks that linger are not held to their grace period.

    async def _stop(self, request: StopRequest) -> Outcome:
        """Nothing is recorded, and so nothing runs again, while a pod may still be running."""
        deps, pods, job = self._deps, self.pods, self.job
        resumed = job.stop_cause is not None
        deleted = {pod.name for pod in pods if resumed and pod.deleting}
        while left := [pod for pod in pods if pods.may_be_running(pod)]:
            # Each time round, because a create that was in doubt can still add a pod.
            if alive := [pod for pod in left if not pod.deleting and pod.name not in deleted]:
                if not deleted and request != self.stop_request:
                    await deps.ledger.begin_stop(job.id, job.attempt, request)
                deleted.update(pod.name for pod in alive)
                await deps.log_saver.before_deleting(self.source, alive)
                await pods.take_turn()
                await asyncio.gather(*(deps.calls.delete(p, grace=request.grace) for p in alive))
            else:
                await pods.wait()
        await self._progress.update()
        if not pods.complete:
            return request.cause  # Whatever some ranks did, the job as a whole never ran.
        # Ranks fail for want of a peer long before its node is known to be lost.
        loss = pods.loss() if request.cause.reason == Reason.ERROR else None
        if loss and loss.reason == Reason.NODE_LOST:
            return loss
        return final_outcome(request.cause, list(pods), deleted)

    async def _explained(self, outcome: Outcome) -> Outcome:
        if not (pod := self.pods.of_rank(outcome.rank)):
            return outcome
        programs: Sequence[str] = ()
        if lacks_a_program(outcome):
            programs = await self._deps.log_saver.missing_programs(self.source, pod)
        return with_programs_named(outcome, pod.image, programs)

    async def _send_elsewhere(
        self, outcome: Outcome, spec: JobSpec, suspects: dict[str, str]
    ) -> Outcome:
        """Records what the job should avoid. A refusal becomes `withdrawn` if a context is left."""
        ledger, context = self._deps.ledger, self._deps.config.context
        avoidances, own = avoidances_of(self.job), self._avoidance
        if outcome.reason in PERMANENT_REFUSALS:
            refusing = {context, *(name for name, each in avoidances.items() if each.refusal)}
            if not set(contexts_of(spec.resources) or await ledger.contexts()) - refusing:
                return outcome
            # Without the pod's name, so that like jobs get the same line.
            message = outcome.message or ""
            for name in self.pods.names:
                message = message.replace(f' "{name}"', "")
            own = Avoidance(refusal=(outcome.reason, message))
            outcome = replace(outcome, kind="withdrawn")
        elif suspects:
            unable = any(pod.node in suspects and not pod.started for pod in self.pods)
            own = own.with_nodes(list(suspects), unable=unable)
        if own != self._avoidance:
            await ledger.avoid(self.job, {**avoidances, context: own})
        return outcome

    async def _record(self, outcome: Outcome, spec: JobSpec, remark: str) -> float:
        pods, job = list(self.pods), self.job
        logged = [pod.rank for pod in pods if pod.log_container]
        bound = bound_interval_of(pods, ran=self._progress.running_since is not None)
        peak_memory = max((pod.peak_memory or 0 for pod in pods), default=None)
        facts = AttemptFacts(logged, bound, peak_memory, remark)
        fence = await self._deps.ledger.finish(job, spec, outcome, facts)
        self.over = True
        self.pods.notify_all()
        _log.info(
            "attempt ended",
            job=job.id,
            attempt=job.attempt,
            outcome=outcome.kind,
            reason=outcome.reason,
        )
        return fence
