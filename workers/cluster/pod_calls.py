"""The calls that create and remove pods. Each goes on until it has a definite answer."""

import math
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import structlog

from broker.model.reasons import Reason
from broker.types import Json
from workers.backoff import Backoff
from workers.cluster.finalizers import REMOVE_FINALIZER
from workers.config.context import ContextConfig
from workers.kube.errors import ApiError, KubeError
from workers.kube.transport import Api
from workers.outcomes.outcome import Outcome, outcome_of_refusal
from workers.outcomes.pod_status import PodView, view_of

_T = TypeVar("_T")
_log = structlog.get_logger()


class PodCalls:
    """`guard` raises if the lease may have run out."""

    def __init__(self, api: Api, config: ContextConfig, guard: Callable[[], None]) -> None:
        self._api = api
        self._config = config
        self._guard = guard

    async def create(self, manifest: Json) -> PodView | Outcome:
        """One try: the pod, new or adopted, or a refusal. `KubeError` leaves it open."""
        try:
            pod = await self._post(manifest)
        except ApiError as error:
            if error.reason == "AlreadyExists":
                pod = await self._api.get(self._config.path("pods", manifest["metadata"]["name"]))
            elif refusal := outcome_of_refusal(error.status, error.message):
                return refusal
            else:
                raise
        taken = Outcome(
            "interrupted", Reason.NAME_TAKEN, "a pod that is not the broker's has its name"
        )
        return view_of(pod, self._config.install) or taken

    async def dry_run(self, manifest: Json) -> Outcome | None:
        """The refusal that creating the pod would meet, if any."""
        try:
            await self._post(manifest, dryRun="All")
        except ApiError as error:
            return outcome_of_refusal(error.status, error.message)
        except KubeError:
            pass
        return None

    async def look_up(self, name: str) -> PodView | None:
        pod = await self._retry(lambda: self._api.get(self._config.path("pods", name)))
        return view_of(pod, self._config.install) if pod else None

    async def delete(self, pod: PodView, *, grace: float | None = None) -> None:
        path = self._config.path("pods", pod.name)

        async def send() -> None:
            preconditions = {"uid": pod.uid}
            if not (grace == 0 or pod.node or pod.stopped):
                # A pod with no node gets no grace period, even if it is bound in that very moment.
                # It would then look stopped while it runs.
                latest = await self._api.get(path)
                if not latest["spec"].get("nodeName"):
                    preconditions["resourceVersion"] = latest["metadata"]["resourceVersion"]
            # A worker that was paused has stale views, and may think that a healthy pod is overdue.
            self._guard()
            period = {} if grace is None else {"gracePeriodSeconds": math.ceil(grace)}
            await self._api.delete(path, {"preconditions": preconditions, **period})

        await self._retry(send)

    async def annotate(self, pod: PodView, annotations: Json) -> None:
        patch = {"metadata": {"annotations": annotations}}
        await self._retry(lambda: self._api.patch(self._config.path("pods", pod.name), patch))

    async def remove_finalizer(self, pod: PodView) -> None:
        path = self._config.path("pods", pod.name)
        await self._retry(lambda: self._api.patch(path, REMOVE_FINALIZER, "strategic"))

    async def _post(self, manifest: Json, **params: Any) -> Json:
        path = self._config.path("pods")
        return await self._api.create(
            path, manifest, guard=self._guard, fieldValidation="Strict", **params
        )

    async def _retry(self, call: Callable[[], Awaitable[_T]]) -> _T | None:
        """None if the pod no longer exists."""
        backoff = Backoff()
        while True:
            try:
                return await call()
            except KubeError as error:
                if _is_gone(error):
                    return None
                _log.warning("a call to Kubernetes failed, and will be repeated", error=str(error))
            await backoff.sleep()


def _is_gone(error: KubeError) -> bool:
    # A bare 404 may come from a load balancer, and says nothing of the pod.
    return isinstance(error, ApiError) and (
        error.reason == "NotFound" or (error.status == 409 and "UID" in error.message)
    )
