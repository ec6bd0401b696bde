"""A context's attempts, each in a task of its own."""

import asyncio
from collections.abc import Callable, Sequence
from typing import NoReturn

from broker.query.jobs import StoredJob
from broker.store.secret_refs import Holding
from workers.attempts.cleanup import Sweeper
from workers.attempts.deps import Workbench
from workers.attempts.runner import Attempt
from workers.ledger.contexts import ContextLedger
from workers.outcomes.outcome import Outcome
from workers.outcomes.pod_status import PodView
from workers.outcomes.progress import Remark
from workers.wakeups import Bell

_CANCEL_POLL_SECONDS = 5.0


class Reporter:
    """`changed` is called when an attempt has created its pods, got its nodes, or ended."""

    def __init__(
        self,
        bench: Workbench,
        contexts: ContextLedger,
        tasks: asyncio.TaskGroup,
        changed: Callable[[Attempt, Outcome | None], None],
    ) -> None:
        self.creating: set[Attempt] = set()
        self.floating: set[Attempt] = set()
        """Unpinned, and still without a node."""
        self._bench = bench
        self._contexts = contexts
        self._tasks = tasks
        self._changed = changed
        self._attempts: dict[tuple[str, int], Attempt] = {}
        self._by_pod: dict[str, Attempt] = {}
        self._sweeper = Sweeper(bench, contexts, tasks)
        self._to_stop: set[tuple[str, int]] = set()

    async def inherit(self) -> list[Attempt]:
        """The attempts that earlier leases left. They are not started yet."""
        jobs = await self._bench.ledger.active()
        specs = {job.plan["line"]: job.plan["spec"] for job in jobs}
        secrets = {line: (await self._contexts.secrets_for(s))[0] for line, s in specs.items()}
        return [self.start(job, secrets[job.plan["line"]], inherited=True) for job in jobs]

    def find(self, job_id: str, number: int) -> Attempt | None:
        return self._attempts.get((job_id, number))

    def start(
        self, job: StoredJob, secrets: Sequence[Holding], *, inherited: bool = False
    ) -> Attempt:
        attempt = Attempt(self._bench, job, secrets, inherited=inherited)
        self._attempts[job.id, attempt.number] = attempt
        self._by_pod |= dict.fromkeys(attempt.names, attempt)
        self.creating.add(attempt)
        if not attempt.placement.nodes and attempt.pending:
            self.floating.add(attempt)
        if (job.id, attempt.number) in self._to_stop:
            attempt.cancel()
        self._tasks.create_task(self._see_through(attempt))
        return attempt

    def pod_changed(self, pod: PodView) -> None:
        if attempt := self._by_pod.get(pod.name):
            attempt.see(pod)
            if attempt in self.floating and not attempt.pending:
                self.floating.remove(attempt)
                self._changed(attempt, None)
        else:
            self._sweeper.found(pod)

    def kubernetes_said(self, pod: str, remark: Remark) -> None:
        if attempt := self._by_pod.get(pod):
            attempt.hear(pod, remark)

    def look_again(self) -> None:
        """After a change of nodes, or of the picture's health."""
        for attempt in self._attempts.values():
            attempt.bell.ring()

    async def obey_cancels(self, bell: Bell) -> NoReturn:
        ledger = self._bench.ledger
        while True:
            self._to_stop = await ledger.stopping()
            for each in self._to_stop:
                if each in self._attempts:
                    self._attempts[each].cancel()
                elif await ledger.standing(*each) != "live":
                    await ledger.stopped(*each)
            await bell.wait(_CANCEL_POLL_SECONDS)

    async def _see_through(self, attempt: Attempt) -> None:
        def created() -> None:
            self.creating.remove(attempt)
            self._changed(attempt, None)

        outcome, fence = await attempt.run(created)
        del self._attempts[attempt.job_id, attempt.number]
        for name in attempt.names:
            del self._by_pod[name]
        self.floating.discard(attempt)
        self._changed(attempt, outcome)
        self._bench.companions.clear_up(attempt.job_id, attempt.number, fence)
        self._sweeper.clear_up(attempt.author, list(attempt.pods.values()), fence)
