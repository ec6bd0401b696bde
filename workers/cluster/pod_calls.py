"""The calls to Kubernetes that create, change and delete attempts' pods and their claims."""

import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import structlog

from broker.model.reasons import Reason
from broker.types import Json
from workers.backoff import retry
from workers.cluster.finalizers import RELEASE_DELETED_POD
from workers.config.context import ContextConfig
from workers.kube.api import Api
from workers.kube.connections import MINIMAL_ANSWER
from workers.kube.errors import ApiError, KubeError
from workers.outcomes.outcome import Outcome, outcome_of_refusal
from workers.outcomes.pod_status import PodView, view_of

_T = TypeVar("_T")
_log = structlog.get_logger()


class PodCalls:
    """Calls about one context's pods. `guard` raises if the lease may have run out."""

    def __init__(self, api: Api, config: ContextConfig, guard: Callable[[], None]) -> None:
        self._pods = api.pods(config.namespace)
        self._claims = api.resource_claims(config.namespace)
        self._counts = api.counts
        self._install = config.install
        self._guard = guard

    async def create(self, manifest: Json) -> PodView | Outcome:
        """One try: the pod, new or adopted, or a refusal. After a `KubeError` it may exist."""
        try:
            # Whatever admission adds to the spec, the watch will show.
            created = await self._post(manifest, _headers=MINIMAL_ANSWER)
            pod = manifest | {"metadata": created["metadata"]}
        except ApiError as error:
            if error.reason == "AlreadyExists":
                pod = await self._pods.get(manifest["metadata"]["name"])
            elif refusal := self._refusal(error):
                return refusal
            else:
                raise
        taken = Outcome(
            "interrupted", Reason.NAME_TAKEN, "a pod that is not the broker's has its name"
        )
        return view_of(pod, self._install) or taken

    async def dry_run(self, manifest: Json) -> Outcome | None:
        """The refusal that creating the pod would meet, if any."""
        try:
            await self._post(manifest, dry_run="All")
        except ApiError as error:
            return self._refusal(error)
        except KubeError:
            pass
        return None

    async def look_up(self, name: str) -> PodView | None:
        pod = await _retry_unless_gone(lambda: self._pods.get(name))
        return view_of(pod, self._install) if pod else None

    async def delete(self, pod: PodView, *, grace: float | None = None) -> None:
        async def send() -> None:
            preconditions = {"uid": pod.uid}
            if not (grace == 0 or pod.node or pod.stopped):
                # A pod with no node gets no grace period, even if it is bound in that very moment.
                # It would then look stopped while it runs.
                latest = await self._pods.get(pod.name)
                if not latest["spec"].get("nodeName"):
                    preconditions["resourceVersion"] = latest["metadata"]["resourceVersion"]
            period = {} if grace is None else {"gracePeriodSeconds": math.ceil(grace)}
            options = {"preconditions": preconditions, **period}
            # A worker that was paused has stale views, and may think that a healthy pod is overdue.
            await self._pods.delete(pod.name, options, guard=self._guard)

        await _retry_unless_gone(send)

    async def annotate(self, pod: PodView, annotations: Json) -> None:
        patch = {"metadata": {"annotations": annotations}}
        await _retry_unless_gone(lambda: self._pods.patch(pod.name, patch))

    async def remove_finalizer(self, pod: PodView) -> None:
        """Of a pod that has been deleted."""
        await _retry_unless_gone(
            lambda: self._pods.patch(pod.name, RELEASE_DELETED_POD, "strategic")
        )

    async def create_claim(self, manifest: Json) -> Outcome | None:
        """One try. None if the claim exists now, else a refusal."""
        try:
            await self._claims.create(manifest, guard=self._guard, field_validation="Strict")
        except ApiError as error:
            if refusal := outcome_of_refusal(error.status, f"its ResourceClaim: {error.message}"):
                return refusal
            if error.reason != "AlreadyExists":
                raise
        return None

    async def tie_claim(self, pod: PodView) -> None:
        """Sets its owner reference, so that it goes with the pod even if no worker comes back."""
        owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid}
        with suppress(KubeError):
            await self._claims.patch(pod.name, {"metadata": {"ownerReferences": [owner]}})

    async def delete_claim(self, name: str) -> None:
        """Kubernetes keeps it for as long as a pod uses its devices."""
        await _retry_unless_gone(lambda: self._claims.delete(name))

    def _refusal(self, error: ApiError) -> Outcome | None:
        refusal = outcome_of_refusal(error.status, error.message)
        if refusal and refusal.reason == Reason.FORBIDDEN:
            self._counts.pods_forbidden += 1
        return refusal

    async def _post(self, pod: Json, **options: Any) -> Json:
        return await self._pods.create(pod, guard=self._guard, field_validation="Strict", **options)


async def _retry_unless_gone(call: Callable[[], Awaitable[_T]]) -> _T | None:
    """None if the pod no longer exists."""

    async def on_error(error: KubeError) -> None:
        if _is_gone(error):
            raise error
        _log.warning("a call to Kubernetes failed, and will be repeated", error=str(error))

    with suppress(ApiError):
        return await retry(call, on_error, errors=KubeError)
    return None


def _is_gone(error: KubeError) -> bool:
    # A bare 404 may come from a load balancer, and says nothing of the pod.
    return isinstance(error, ApiError) and (
        error.reason == "NotFound" or (error.status == 409 and "UID" in error.message)
    )
