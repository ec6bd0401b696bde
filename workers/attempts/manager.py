"""A context's attempts, each in a task of its own."""

import asyncio
from collections.abc import Callable, Sequence
from typing import NoReturn

from broker.query.jobs import JobRecord
from broker.store.secret_refs import SecretRef
from workers.attempts.cleanup import PodCleaner
from workers.attempts.deps import AttemptDeps
from workers.attempts.runner import AttemptRunner
from workers.ledger.contexts import ContextLedger
from workers.outcomes.outcome import Outcome
from workers.outcomes.pod_status import PodView
from workers.outcomes.progress import PodEvent
from workers.wakeups import Wakeup

_CANCEL_POLL_SECONDS = 5.0


class AttemptManager:
    """`changed` is called when an attempt has created its pods, got its nodes, or ended."""

    def __init__(
        self,
        deps: AttemptDeps,
        contexts: ContextLedger,
        tasks: asyncio.TaskGroup,
        changed: Callable[[AttemptRunner, Outcome | None], None],
    ) -> None:
        self.creating: set[AttemptRunner] = set()
        self.unpinned: set[AttemptRunner] = set()
        """Unpinned, and still without a node."""
        self._deps = deps
        self._contexts = contexts
        self._tasks = tasks
        self._changed = changed
        self._attempts: dict[tuple[str, int], AttemptRunner] = {}
        self._by_pod: dict[str, AttemptRunner] = {}
        self._cleaner = PodCleaner(deps, contexts, tasks)
        self._to_stop: set[tuple[str, int]] = set()

    async def inherit(self) -> list[AttemptRunner]:
        """The attempts that earlier leases left. They are not started yet."""
        jobs = await self._deps.ledger.active()
        specs = {job.plan["line"]: job.plan["spec"] for job in jobs}
        secrets = {line: (await self._contexts.secrets_for(s))[0] for line, s in specs.items()}
        return [self.start(job, secrets[job.plan["line"]], inherited=True) for job in jobs]

    def find(self, job_id: str, number: int) -> AttemptRunner | None:
        return self._attempts.get((job_id, number))

    def start(
        self, job: JobRecord, secrets: Sequence[SecretRef], *, inherited: bool = False
    ) -> AttemptRunner:
        attempt = AttemptRunner(self._deps, job, secrets, inherited=inherited)
        self._attempts[job.id, attempt.number] = attempt
        self._by_pod |= dict.fromkeys(attempt.names, attempt)
        self.creating.add(attempt)
        if not attempt.placement.nodes and attempt.pending:
            self.unpinned.add(attempt)
        if (job.id, attempt.number) in self._to_stop:
            attempt.cancel()
        self._tasks.create_task(self._see_through(attempt))
        return attempt

    def pod_changed(self, pod: PodView) -> None:
        if attempt := self._by_pod.get(pod.name):
            attempt.see(pod)
            if attempt in self.unpinned and not attempt.pending:
                self.unpinned.remove(attempt)
                self._changed(attempt, None)
        else:
            self._cleaner.found(pod)

    def kubernetes_said(self, pod: str, event: PodEvent) -> None:
        if attempt := self._by_pod.get(pod):
            attempt.hear(pod, event)

    def look_again(self) -> None:
        """After a change of nodes, or of the cache's health."""
        for attempt in self._attempts.values():
            attempt.wakeup.notify()

    async def obey_cancels(self, wakeup: Wakeup) -> NoReturn:
        ledger = self._deps.ledger
        while True:
            self._to_stop = await ledger.stopping()
            for each in self._to_stop:
                if each in self._attempts:
                    self._attempts[each].cancel()
                elif await ledger.standing(*each) != "live":
                    await ledger.stopped(*each)
            await wakeup.wait(_CANCEL_POLL_SECONDS)

    async def _see_through(self, attempt: AttemptRunner) -> None:
        def created() -> None:
            self.creating.remove(attempt)
            self._changed(attempt, None)

        outcome, fence = await attempt.run(created)
        del self._attempts[attempt.job_id, attempt.number]
        for name in attempt.names:
            del self._by_pod[name]
        self.unpinned.discard(attempt)
        self._changed(attempt, outcome)
        self._deps.owned_objects.clear_up(attempt.job_id, attempt.number, fence)
        self._cleaner.clear_up(attempt.source, list(attempt.pods.values()), fence)
