"""Running a context's attempts, each in a task of its own."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NoReturn

from broker.store.job_record import JobRecord
from broker.store.secret_refs import SecretRef
from workers.attempts.cleanup import PodCleaner
from workers.attempts.deps import AttemptDeps
from workers.attempts.runner import AttemptEnd, AttemptRunner
from workers.attempts.victims import wait_for_victims
from workers.cluster.cache import OwnClaim
from workers.fair_slots import current_owner
from workers.ledger.attempts import AttemptId
from workers.ledger.contexts import ContextLedger
from workers.ledger.teams import victims_of
from workers.outcomes.pod_status import PodView
from workers.outcomes.progress import PodEvent
from workers.secrets.records import SecretRecords
from workers.wakeups import Signal, Wakeup

_STOP_POLL_SECONDS = 5.0


class AttemptManager:
    """Starts attempts, and routes pods, events and stop requests to them."""

    def __init__(
        self, deps: AttemptDeps, contexts: ContextLedger, tasks: asyncio.TaskGroup
    ) -> None:
        self.creating: set[AttemptRunner] = set()
        self.gangs_by_owner = Counter[str]()
        """How many of those are gangs, whose pods take much longer to create."""
        self.awaiting_nodes: set[AttemptRunner] = set()
        """Those whose unpinned pods do not all have a node yet."""
        self.gated_by_owner = Counter[str]()
        """How many more are held back by a scheduling gate, and so are not awaiting nodes yet."""
        self.progressed = Signal[[]]()
        """An attempt has left `creating` or `awaiting_nodes`, or its gate."""
        self.ended = Signal[[AttemptRunner, AttemptEnd]]()
        self._deps = deps
        self._tasks = tasks
        self._attempts: dict[AttemptId, AttemptRunner] = {}
        self._by_pod: dict[str, AttemptRunner] = {}
        self._gated: set[AttemptRunner] = set()
        self._cleaner = PodCleaner(deps, contexts, tasks)
        self._stopping: dict[AttemptId, JobRecord] = {}

    async def inherit(self, records: SecretRecords) -> None:
        """Takes over the attempts and pods that earlier leaders left."""
        jobs = await self._deps.ledger.active()
        specs = {job.line: job.spec_id for job in jobs}
        secrets = {line: await records.secrets_for(spec) for line, spec in specs.items()}
        for job in jobs:
            self.start(job, *secrets[job.line], inherited=True)
        for pod in list(self._deps.cache.pods.values()):
            self.on_pod(pod)
        for claim in list(self._deps.cache.claims.values()):
            self.on_claim(claim)

    def __iter__(self) -> Iterator[AttemptRunner]:
        return iter(self._attempts.values())

    def find(self, job_id: str, number: int) -> AttemptRunner | None:
        return self._attempts.get((job_id, number))

    def start(
        self,
        job: JobRecord,
        secrets: Sequence[SecretRef],
        lacking: Sequence[str] = (),
        *,
        inherited: bool = False,
    ) -> AttemptRunner:
        # A stop request can be read before the answer to the job's claim is.
        job = self._stopping.get((job.id, job.attempt), job)
        attempt = AttemptRunner(self._deps, job, secrets, lacking, inherited=inherited)
        self._attempts[job.id, job.attempt] = attempt
        self._by_pod |= dict.fromkeys(attempt.pods.names, attempt)
        if not victims_of(job):
            self._begin_creating(attempt)
        if not attempt.placement.nodes and attempt.pods.pending:
            self._set_waiting(attempt, gated=attempt.pods.gated)
        self._tasks.create_task(self._run(attempt))
        return attempt

    def on_pod(self, pod: PodView) -> None:
        if attempt := self._by_pod.get(pod.name):
            attempt.pods.on_pod(pod)
            was_gated = attempt in self._gated
            if was_gated or attempt in self.awaiting_nodes:
                gated = attempt.pods.gated if attempt.pods.pending else None
                if gated != was_gated:
                    self._set_waiting(attempt, gated=gated)
                    self.progressed()
        else:
            self._cleaner.on_stray_pod(pod)

    def on_claim(self, claim: OwnClaim) -> None:
        if claim.name not in self._by_pod:
            self._cleaner.on_stray_claim(claim)

    def on_event(self, pod: str, event: PodEvent) -> None:
        if attempt := self._by_pod.get(pod):
            attempt.on_event(pod, event)

    def on_nodes_changed(self) -> None:
        for attempt in self._attempts.values():
            attempt.pods.wakeup.notify()

    async def follow_stop_requests(self, wakeup: Wakeup) -> NoReturn:
        ledger = self._deps.ledger
        while True:
            wanted = await ledger.stopping()
            self._stopping = {each: self._stopping[each] for each in wanted & self._stopping.keys()}
            new = wanted - self._stopping.keys()
            for job in await ledger.jobs({job_id for job_id, _ in new}):
                if job.active and (job.id, job.attempt) in new:
                    self._stopping[job.id, job.attempt] = job
                    if attempt := self.find(job.id, job.attempt):
                        attempt.on_stop_request(job)
            for over in new - self._stopping.keys():
                await ledger.forget_stop(*over)
            await wakeup.wait(_STOP_POLL_SECONDS)

    def _begin_creating(self, attempt: AttemptRunner) -> None:
        self.creating.add(attempt)
        if len(attempt.pods.names) > 1:
            self.gangs_by_owner[attempt.job.owner] += 1

    def _set_waiting(self, attempt: AttemptRunner, *, gated: bool | None) -> None:
        """None if it waits neither at a gate nor for nodes."""
        owner = attempt.job.owner
        self.gated_by_owner[owner] += bool(gated) - (attempt in self._gated)
        if not self.gated_by_owner[owner]:
            del self.gated_by_owner[owner]
        (self._gated.add if gated else self._gated.discard)(attempt)
        (self.awaiting_nodes.add if gated is False else self.awaiting_nodes.discard)(attempt)

    async def _run(self, attempt: AttemptRunner) -> None:
        def created() -> None:
            self.creating.remove(attempt)
            self._cleaner.delay.on_pod_created()
            if len(attempt.pods.names) > 1:
                self.gangs_by_owner -= Counter([attempt.job.owner])
            self.progressed()

        current_owner.set(attempt.job.owner)
        if victims := victims_of(attempt.job):
            running = [found for each in victims if (found := self.find(*each))]
            await wait_for_victims(self._deps, attempt, running)
            self._begin_creating(attempt)
        end = await attempt.run(created)
        job = attempt.job
        del self._attempts[job.id, job.attempt]
        for name in attempt.pods.names:
            del self._by_pod[name]
            if claim := self._deps.cache.claims.get(name):
                self._cleaner.on_stray_claim(claim)
        self._set_waiting(attempt, gated=None)
        self.ended(attempt, end)
        self._deps.owned_objects.clean_up(job.id, job.attempt, end.fence)
        self._cleaner.clean_up(attempt.source, list(attempt.pods), end.fence)
