"""The calls that create and remove what an attempt has beside its pods."""

from collections.abc import Callable

import structlog

from broker.types import Json
from workers.backoff import Backoff
from workers.config.context import ContextConfig
from workers.kube.errors import ApiError, KubeError
from workers.kube.transport import Api
from workers.manifests.owned_objects import Kind, collection_of, path_of
from workers.outcomes.outcome import Outcome, outcome_of_refusal
from workers.outcomes.pod_status import PodView

_MAX_CONFLICTS = 5
_log = structlog.get_logger()


class OwnedObjectCalls:
    """`guard` raises if the lease may have run out."""

    def __init__(self, api: Api, config: ContextConfig, guard: Callable[[], None]) -> None:
        self._api = api
        self._config = config
        self._guard = guard

    async def create(self, manifest: Json, *, in_doubt: bool) -> Outcome | None:
        """One try. None if it exists now, else a refusal. `KubeError` leaves it open."""
        collection = collection_of(self._config, manifest["kind"])
        try:
            await self._api.create(
                collection, manifest, guard=self._guard, fieldValidation="Strict"
            )
        except ApiError as error:
            if error.reason == "AlreadyExists":
                return None
            refusal = outcome_of_refusal(error.status, error.message, manifest["kind"])
            if refusal is None:
                raise
            # An earlier try may have got through, and be the very one that fills the quota.
            path = f"{collection}/{manifest['metadata']['name']}"
            return None if in_doubt and await self._exists(path) else refusal
        return None

    async def tie(self, kind: Kind, pod: PodView) -> None:
        """Lets a garbage collector remove it with the pod, should no worker ever come back."""
        path = path_of(self._config, kind, pod.job_id, pod.attempt)
        owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid}
        for _ in range(_MAX_CONFLICTS):
            try:
                found = await self._api.get(path)
                if not found["metadata"].get("ownerReferences"):
                    found["metadata"]["ownerReferences"] = [owner]
                    await self._api.replace(path, found)
                return
            except KubeError as error:
                if not (isinstance(error, ApiError) and error.reason == "Conflict"):
                    _log.warning("cannot tie an object to its pod", path=path, error=str(error))
                    return

    async def delete(self, kind: Kind, job_id: str, attempt: int) -> None:
        """Goes on until it is gone, even while it is forbidden."""
        path, backoff = path_of(self._config, kind, job_id, attempt), Backoff(most=60)
        while True:
            try:
                await self._api.delete(path)
                return
            except KubeError as error:
                if isinstance(error, ApiError) and error.reason == "NotFound":
                    return
                _log.warning("cannot delete an object yet", path=path, error=str(error))
            await backoff.sleep()

    async def _exists(self, path: str) -> bool:
        try:
            await self._api.get(path)
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            return False
        return True
