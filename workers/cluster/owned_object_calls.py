"""The calls to Kubernetes that create and delete an attempt's Service, Ingress and Secret."""

from collections.abc import Callable
from contextlib import suppress

import structlog

from broker.types import Json
from workers.backoff import Backoff, retry
from workers.config.context import ContextConfig
from workers.kube.api import Api
from workers.kube.errors import ApiError, KubeError
from workers.manifests.owned_objects import Kind, name_of
from workers.outcomes.outcome import Outcome, outcome_of_refusal
from workers.outcomes.pod_status import PodView

_MAX_CONFLICTS = 5
_log = structlog.get_logger()


class OwnedObjectCalls:
    """Calls about one context's owned objects. `guard` raises if the lease may have run out."""

    def __init__(self, api: Api, config: ContextConfig, guard: Callable[[], None]) -> None:
        self._api = api
        self._config = config
        self._guard = guard

    async def create(self, manifest: Json, *, in_doubt: bool) -> Outcome | None:
        """One try. None if the object exists now, else a refusal. After a `KubeError` it may."""
        objects = self._api.of_kind(manifest["kind"], self._config.namespace)
        try:
            await objects.create(manifest, guard=self._guard, field_validation="Strict")
        except ApiError as error:
            if error.reason == "AlreadyExists":
                return None
            refusal = outcome_of_refusal(error.status, error.message, manifest["kind"])
            if refusal is None:
                raise
            # An earlier try may have got through, and be the very one that fills the quota.
            name = manifest["metadata"]["name"]
            return None if in_doubt and await objects.find(name, absent=(403, 404)) else refusal
        return None

    async def tie(self, kind: Kind, pod: PodView) -> None:
        """Sets its owner reference, so that it goes with the pod even if no worker comes back."""
        objects = self._api.of_kind(kind, self._config.namespace)
        name = name_of(self._config, kind, pod.job_id, pod.attempt)
        owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid}
        for _ in range(_MAX_CONFLICTS):
            try:
                found = await objects.get(name)
                if not found["metadata"].get("ownerReferences"):
                    found["metadata"]["ownerReferences"] = [owner]
                    await objects.replace(name, found)
                return
            except KubeError as error:
                if not (isinstance(error, ApiError) and error.reason == "Conflict"):
                    _log.warning("cannot set an owner", kind=kind, name=name, error=str(error))
                    return

    async def delete(self, kind: Kind, job_id: str, attempt: int) -> None:
        """Retries until the object is gone, even while deleting it is forbidden."""
        objects = self._api.of_kind(kind, self._config.namespace)
        name = name_of(self._config, kind, job_id, attempt)

        async def on_error(error: KubeError) -> None:
            if isinstance(error, ApiError) and error.reason == "NotFound":
                raise error
            _log.warning("cannot delete an object yet", kind=kind, name=name, error=str(error))

        with suppress(ApiError):
            backoff = Backoff(most=60)
            await retry(lambda: objects.delete(name), on_error, errors=KubeError, backoff=backoff)
