"""Getting one attempt's uploads into each of its pods, for as long as the pod waits for them."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from typing import Self

from broker.model.job import uploads_of
from workers.attempts.upload_copy import Courier, NotYetStored, Undeliverable
from workers.backoff import Backoff
from workers.kube.errors import ApiError, KubeError
from workers.manifests.code import parcels_of
from workers.manifests.inputs import PodOrder
from workers.manifests.paths import with_paths_expanded
from workers.outcomes.outcome import Outcome
from workers.outcomes.pod_status import PodView
from workers.outcomes.progress import Remark

# tar also fails when its pod is stopped or its connection cut, which is not the job's fault.
_TRIES = 3
_FIRST_PAUSE = 0.5


class Delivery:
    """`hear` is told of each setback, and `ring` is called when a pod's delivery has ended."""

    def __init__(
        self,
        courier: Courier,
        orders: Sequence[PodOrder],
        hear: Callable[[str, Remark], None],
        ring: Callable[[], None],
    ) -> None:
        self._courier = courier
        self._orders = orders
        self._has_uploads = bool(uploads_of(orders[0].spec))
        self._hear = hear
        self._ring = ring
        self._tasks: dict[str, asyncio.Task[Outcome | None]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def serve(self, pods: Iterable[PodView]) -> tuple[Outcome, PodView] | None:
        """Starts and stops deliveries to suit the pods. Returns one that has failed for good."""
        for pod in pods if self._has_uploads else ():
            task = self._tasks.get(pod.name)
            if not pod.awaiting_files or pod.deleting or pod.stopped:
                if task:
                    task.cancel()
            elif task is None or task.cancelled():
                task = self._tasks[pod.name] = asyncio.create_task(
                    self._deliver(pod.name, pod.rank)
                )
                task.add_done_callback(lambda _: self._ring())
            elif task.done() and (failure := task.result()):
                return failure, pod
        return None

    async def _deliver(self, pod: str, rank: int) -> Outcome | None:
        """It is start_timeout that ends a delivery which is only ever put off."""
        order = self._orders[rank]
        try:
            parcels = parcels_of(with_paths_expanded(order))
        except ValueError as error:  # Release 1 made the pod, and put no variables in.
            return Outcome("failed", "InvalidPod", str(error))
        backoff, failures, setbacks = Backoff(_FIRST_PAUSE), 0, 0
        while True:
            try:
                await self._courier.deliver(pod, order.owner, parcels)
                return None
            except Undeliverable as error:
                if (failures := failures + 1) == _TRIES:
                    return Outcome("failed", error.reason, str(error))
            except NotYetStored:
                pass
            except KubeError as error:
                if isinstance(error, ApiError) and error.status == 403:
                    message = f"the worker needs pods/exec to deliver the job's files: {error}"
                    return Outcome("failed", "UploadFailed", message)
                # The first may be no more than the container's end, which cuts its last command.
                if (setbacks := setbacks + 1) > 1:
                    message = f"cannot deliver the job's files yet: {error}"
                    self._hear(pod, Remark("UploadDelayed", message, True))
            await backoff.sleep()
