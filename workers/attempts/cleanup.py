"""Removing the pods of attempts that are over, and their ResourceClaims."""

import asyncio
from collections.abc import Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext

import structlog

from broker.model.reasons import Reason
from workers.attempts.deletion_delay import DeletionDelay
from workers.attempts.deps import AttemptDeps
from workers.cluster.cache import OwnClaim
from workers.ledger.contexts import ContextLedger
from workers.outcomes.pod_status import PodView
from workers.secrets.value_cache import LogSource
from workers.time_slices import take_turn

# Of one gang. Nobody waits for these, and more at once would slow the API server down for everyone.
_REMOVALS_AT_ONCE = 8
_NO_LIMIT = nullcontext()
_log = structlog.get_logger()


class PodCleaner:
    """Saves the logs of ended attempts' pods, deletes the pods, and removes their finalizer."""

    def __init__(
        self, deps: AttemptDeps, contexts: ContextLedger, tasks: asyncio.TaskGroup
    ) -> None:
        self.delay = DeletionDelay(deps.clock)
        self._deps = deps
        self._contexts = contexts
        self._tasks = tasks
        self._being_cleaned: set[str] = set()
        self._unknown: set[str] = set()

    def clean_up(self, source: LogSource, pods: Sequence[PodView], fence: float) -> None:
        """After an attempt. Its pods' names stay taken for `fence` seconds."""
        self._being_cleaned.update(pod.uid for pod in pods if not pod.gone)
        self._start(self._clean_up(source, pods, fence))

    def on_stray_pod(self, pod: PodView) -> None:
        """A pod with no attempt here: left by a worker that died, or by a stale create."""
        if pod.gone:
            self._being_cleaned.discard(pod.uid)
            self._unknown.discard(pod.uid)
        elif pod.uid not in self._being_cleaned:
            self._being_cleaned.add(pod.uid)
            self._start(self._investigate(pod))
        elif pod.uid in self._unknown and pod.deleting:
            # Someone has deleted it, and there is no record to put its outcome in.
            self._unknown.discard(pod.uid)
            self._start(self._remove(pod, 0))

    def on_stray_claim(self, claim: OwnClaim) -> None:
        """A claim with no attempt here. Its name is its only record, so a crash loses none."""
        self._start(self._remove_claim(claim))

    async def _remove_claim(self, claim: OwnClaim) -> None:
        if await self._deps.ledger.liveness(claim.job_id, claim.attempt) != "live":
            await self._deps.calls.delete_claim(claim.name)

    def _start(self, work: Coroutine[None, None, None]) -> None:
        try:
            self._tasks.create_task(work)
        except RuntimeError:
            # The lease is lost, and the watch that calls us outlives it. The next leader cleans.
            work.close()

    async def _investigate(self, pod: PodView) -> None:
        ledger = self._deps.ledger
        liveness = await ledger.liveness(pod.job_id, pod.attempt)
        if liveness == "over":
            await self._deps.log_saver.save_left_over(pod)
            await self._remove(pod, await ledger.fence_left(pod.job_id, pod.attempt))
        elif liveness == "unknown":
            message = f"pod {pod.name} carries our labels, but Redis has no record of its attempt"
            _log.warning("unknown pod left alone", pod=pod.name)
            await self._contexts.publish_event(
                "context.unknown_pod", reason=Reason.UNKNOWN_POD, message=message
            )
            self._unknown.add(pod.uid)
            self.on_stray_pod(self._deps.cache.pods.get(pod.name) or pod.vanished())

    async def _clean_up(self, source: LogSource, pods: Sequence[PodView], fence: float) -> None:
        log_saver = self._deps.log_saver

        async def save(pod: PodView) -> None:
            if len(pods) > 1:
                await take_turn(source.owner)
            await log_saver.save(source, pod)

        await asyncio.gather(*map(save, pods))
        log_saver.unregister(source)
        slots = asyncio.Semaphore(_REMOVALS_AT_ONCE)
        for pod in pods:
            if self._can_wait(pod, fence):
                self._start(self._remove_later(pod))
            elif not pod.gone:
                self._start(self._remove(pod, fence, slots))

    def _can_wait(self, pod: PodView, fence: float) -> bool:
        """Not if it has room on a node, or may have a ResourceClaim, or has to keep its name."""
        capacity = self._deps.cache.capacity
        holds = capacity.counts_pod(self._deps.config.key(pod.name)) or capacity.has_slices
        return pod.stopped and not (pod.deleting or pod.gone or holds or fence)

    async def _remove_later(self, pod: PodView) -> None:
        async with self.delay.turn():
            await self._remove(pod, 0)

    async def _remove(
        self, pod: PodView, fence: float, slots: AbstractAsyncContextManager[None] = _NO_LIMIT
    ) -> None:
        """Deleting stops it. Its name stays taken until the finalizer goes."""
        calls = self._deps.calls
        # No kubelet is there to say that it has stopped.
        unreachable = pod.node is not None and self._deps.cache.node_state(pod.node) != "ready"
        if unreachable or not pod.deleting:
            async with slots:
                await calls.delete(pod, grace=0 if unreachable else None)
        if pod.has_finalizer:
            await asyncio.sleep(fence)
            async with slots:
                await calls.remove_finalizer(pod)
