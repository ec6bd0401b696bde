"""The objects that an attempt owns beside its pods.

Each is recorded, then created before any pod, so that a refusal runs nothing. The record goes
last, so whichever worker finds it finishes the removal, with no garbage collector.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from broker.types import Json
from workers.backoff import retry
from workers.cluster.owned_object_calls import OwnedObjectCalls
from workers.kube.errors import KubeError
from workers.ledger.attempts import AttemptLedger
from workers.ledger.owned_objects import OwnedObjectLedger
from workers.manifests.inputs import PodInputs
from workers.manifests.owned_objects import Kind
from workers.manifests.policy import PodRefused, as_invalid_pod, validated_pod
from workers.manifests.ports import endpoints_at, exposing
from workers.manifests.ssh import shared_key
from workers.outcomes.outcome import Outcome, StopRequest
from workers.outcomes.pod_status import PodView

OnDoubt = Callable[[str], Awaitable[StopRequest | None]]
"""Is told why a request to create is in doubt. Unless it returns a request, it is sent again."""


class OwnedObjects:
    """Creates and removes the Services, Ingresses and Secrets of one context's attempts."""

    def __init__(
        self,
        calls: OwnedObjectCalls,
        ledger: OwnedObjectLedger,
        attempts: AttemptLedger,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._calls = calls
        self._ledger = ledger
        self._attempts = attempts
        self._tasks = tasks
        self._kinds: dict[tuple[str, int], list[Kind]] = {}

    async def load(self) -> None:
        """Before any attempt is inherited. It cleans up after those that are over."""
        self._kinds = await self._ledger.recorded()
        for attempt in list(self._kinds):
            if await self._attempts.liveness(*attempt) != "live":
                self.clean_up(*attempt, await self._attempts.fence_left(*attempt))

    async def create(
        self, inputs: PodInputs, on_doubt: OnDoubt, *, in_doubt: bool
    ) -> StopRequest | None:
        """The refusal, if there is one."""
        try:
            with as_invalid_pod():
                manifests = [*exposing(inputs), *shared_key(inputs)]
            if not manifests:
                return None
            validated_pod(inputs)
        except PodRefused as refusal:
            return StopRequest(Outcome("failed", refusal.reason, str(refusal)))
        attempt = inputs.job_id, inputs.attempt
        earlier = self._kinds.get(attempt, [])
        await self._record(attempt, [*earlier, *(each["kind"] for each in manifests)])
        for place, manifest in enumerate(manifests):
            failure, doubted = await self._create(manifest, on_doubt, in_doubt)
            if failure and not doubted:
                # A worker that may not create a kind may not delete it either, and would never end.
                await self._record(attempt, [*earlier, *(e["kind"] for e in manifests[:place])])
            if failure:
                return failure
        return None

    def tie_to(self, pod: PodView) -> None:
        for kind in self._kinds.get((pod.job_id, pod.attempt), ()):
            self._tasks.create_task(self._calls.tie(kind, pod))

    async def publish_ports(self, pod: PodView, ports: Sequence[int]) -> None:
        """The pod's own address, unless a Service stands for it."""
        if "Service" not in self._kinds.get((pod.job_id, pod.attempt), ()):
            await self._ledger.publish(pod.job_id, pod.attempt, endpoints_at(pod.address, ports))

    def clean_up(self, job_id: str, attempt: int, fence: float) -> None:
        """After an attempt. A stale create may arrive for `fence` seconds more."""
        if (kinds := self._kinds.pop((job_id, attempt), None)) is not None:
            self._tasks.create_task(self._remove(job_id, attempt, kinds, fence))

    async def _record(self, attempt: tuple[str, int], kinds: Sequence[Kind]) -> None:
        self._kinds[attempt] = list(dict.fromkeys(kinds))
        await self._ledger.record(*attempt, self._kinds[attempt])

    async def _create(
        self, manifest: Json, on_doubt: OnDoubt, in_doubt: bool
    ) -> tuple[StopRequest | None, bool]:
        """Also returns whether this worker has sent a request whose fate it does not know."""
        doubts: list[StopRequest | None] = []

        async def send() -> StopRequest | None:
            if doubts and doubts[-1]:
                return doubts[-1]
            refusal = await self._calls.create(manifest, in_doubt=in_doubt or bool(doubts))
            return StopRequest(refusal) if refusal else None

        async def on_error(error: KubeError) -> None:
            doubts.append(await on_doubt(f"cannot create the {manifest['kind']} yet: {error}"))

        return await retry(send, on_error, errors=KubeError), bool(doubts)

    async def _remove(self, job_id: str, attempt: int, kinds: Sequence[Kind], fence: float) -> None:
        for pause in (0, fence) if fence else (0,):
            await asyncio.sleep(pause)
            await asyncio.gather(*(self._calls.delete(kind, job_id, attempt) for kind in kinds))
        await self._ledger.forget(job_id, attempt)
