"""Reporting an attempt's progress to the ledger, from its claim until its pods have stopped."""

from broker.model.reasons import Reason
from broker.store.job_record import JobRecord
from workers.attempts.deps import AttemptDeps
from workers.attempts.pods import AttemptPods
from workers.outcomes.progress import PodEvent, ProgressLimiter


class ProgressReporter:
    """Publishes `job.progress` events, and moves the job from `starting` to `running`."""

    def __init__(self, deps: AttemptDeps, job: JobRecord, pods: AttemptPods) -> None:
        self.running_since: float | None = None
        """Monotonic time."""
        self._deps = deps
        self._job = job
        self._pods = pods
        self._limiter = ProgressLimiter()
        self._node_was_not_ready = job.reason == Reason.NODE_NOT_READY

    def on_event(self, event: PodEvent) -> None:
        # A takeover lists old events again, and the watch on nodes tells when a node is back.
        if event.time <= (self._job.started_at or -1):
            return
        if event.reason == Reason.NODE_NOT_READY and self._deps.cache.visibility != "nothing":
            return
        if event.warning or self.running_since is None:
            self._limiter.add(event.reason, event.message)

    async def say(self, reason: str, message: str) -> None:
        self._limiter.add(reason, message)
        await self._flush()

    async def update(self) -> None:
        """Reports whatever the pods show that is new."""
        for pod in self._pods:
            if pod.reason:
                self._limiter.add(pod.reason, pod.message)
        await self._flush()
        await self._report_silent_nodes()
        started = self._pods.complete and all(pod.started for pod in self._pods)
        if started and self.running_since is None:
            self.running_since = self._deps.clock.monotonic()
            await self._deps.ledger.set_running(self._job.id, self._job.attempt)

    async def _report_silent_nodes(self) -> None:
        states = {pod.node: self._pods.node_state(pod) for pod in self._pods if not pod.stopped}
        if not states or "gone" in states.values() or self._deps.cache.problem:
            return
        not_ready = next((node for node, state in states.items() if state == "not ready"), None)
        if not_ready and not self._node_was_not_ready:
            await self._publish(Reason.NODE_NOT_READY, f"node {not_ready} is not ready")
        elif self._node_was_not_ready and not not_ready:
            await self._publish(None, "its node is ready again")
        self._node_was_not_ready = bool(not_ready)

    async def _flush(self) -> None:
        for reason, message in self._limiter.take():
            await self._publish(reason, message)

    async def _publish(self, reason: str | None, message: str) -> None:
        await self._deps.ledger.progress(self._job.id, self._job.attempt, reason, message)
