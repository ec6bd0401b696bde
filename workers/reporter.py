"""A context's attempts, each in a task of its own, and the pods that they leave behind."""

import asyncio
from collections.abc import Callable, Sequence
from typing import NoReturn

import structlog

from broker.store.holdings import Holding
from broker.store.jobs import StoredJob
from workers.attempts.attempt import Attempt
from workers.attempts.bench import Workbench
from workers.ledger.contexts import ContextLedger
from workers.placement.secrets import secrets_for
from workers.pods.narration import Remark
from workers.pods.outcome import Outcome
from workers.pods.status import PodView
from workers.signals import Bell

_CANCEL_POLL_SECONDS = 5.0

_log = structlog.get_logger()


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
        self._by_job: dict[str, Attempt] = {}
        self._by_pod: dict[str, Attempt] = {}
        self._sweeping: set[str] = set()
        self._to_cancel: set[str] = set()

    async def inherit(self) -> list[Attempt]:
        """The attempts that earlier leases left. They are not started yet."""
        jobs = await self._bench.ledger.active()
        secrets: dict[str, list[Holding]] = {}
        for job in jobs:
            if job.state == "starting" and job.plan["line"] not in secrets:
                about = await self._contexts.shape(job.plan["spec"])
                secrets[job.plan["line"]], _ = secrets_for(
                    await self._contexts.holdings(about["owner"]),
                    self._bench.site.context,
                    about["spec"].get("secrets"),
                    about.get("launch_secret"),
                )
        return [self.start(job, secrets.get(job.plan["line"], ()), inherited=True) for job in jobs]

    def start(
        self, job: StoredJob, secrets: Sequence[Holding], *, inherited: bool = False
    ) -> Attempt:
        attempt = Attempt(self._bench, job, secrets, inherited=inherited)
        self._by_job[job.id] = attempt
        self._by_pod |= dict.fromkeys(attempt.names, attempt)
        self.creating.add(attempt)
        if not attempt.placement.nodes and attempt.pending:
            self.floating.add(attempt)
        if job.id in self._to_cancel:
            attempt.cancel()
        self._tasks.create_task(self._see_through(attempt))
        return attempt

    def pod_changed(self, pod: PodView) -> None:
        if attempt := self._by_pod.get(pod.name):
            attempt.see(pod)
            if attempt in self.floating and not attempt.pending:
                self.floating.remove(attempt)
                self._changed(attempt, None)
        elif pod.gone:
            self._sweeping.discard(pod.uid)
        elif pod.uid not in self._sweeping:
            self._sweeping.add(pod.uid)
            self._tasks.create_task(self._sweep_stray(pod))

    def kubernetes_said(self, pod: str, remark: Remark) -> None:
        if attempt := self._by_pod.get(pod):
            attempt.hear(pod, remark)

    def look_again(self) -> None:
        """After a change of nodes, or of the picture's health."""
        for attempt in self._by_job.values():
            attempt.bell.ring()

    async def obey_cancels(self, bell: Bell) -> NoReturn:
        while True:
            self._to_cancel = await self._bench.ledger.stopping()
            for job_id in self._to_cancel & self._by_job.keys():
                self._by_job[job_id].cancel()
            await bell.wait(_CANCEL_POLL_SECONDS)

    async def _see_through(self, attempt: Attempt) -> None:
        def created() -> None:
            self.creating.remove(attempt)
            self._changed(attempt, None)

        outcome, fence = await attempt.run(created)
        if self._by_job.get(attempt.job_id) is attempt:
            del self._by_job[attempt.job_id]
        for name in attempt.names:
            del self._by_pod[name]
        self.floating.discard(attempt)
        self._changed(attempt, outcome)
        for pod in attempt.pods.values():
            if not pod.gone:
                self._sweeping.add(pod.uid)
                self._tasks.create_task(self._remove(pod, fence))

    async def _sweep_stray(self, pod: PodView) -> None:
        """A pod with no attempt here: left by a worker that died, or by a stale create."""
        ledger = self._bench.ledger
        standing = await ledger.standing(pod.job_id, pod.attempt)
        if standing == "over":
            await self._remove(pod, await ledger.fence_left(pod.job_id, pod.attempt))
        elif standing == "unknown":
            message = f"pod {pod.name} carries our labels, but Redis has no record of its attempt"
            _log.warning("unknown pod left alone", pod=pod.name)
            await self._contexts.note("context.unknown_pod", reason="UnknownPod", message=message)

    async def _remove(self, pod: PodView, fence: float) -> None:
        """Deleting stops it. Its name stays taken until the finalizer goes."""
        calls = self._bench.calls
        orphaned = pod.node is not None and self._bench.picture.lacks_node(pod.node)
        if orphaned or not pod.deleting:
            await calls.delete(pod, force=orphaned)
        if pod.finalized:
            await asyncio.sleep(fence)
            await calls.lift_finalizer(pod)
