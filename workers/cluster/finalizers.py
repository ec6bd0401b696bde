"""Removing the broker's finalizers from its pods, when no worker is coming back to do it."""

import asyncio
from contextlib import suppress

from broker.types import Json
from workers.config.context import ContextConfig
from workers.kube.api import Api
from workers.kube.errors import ApiError, KubeError
from workers.manifests import naming

REMOVE_FINALIZER: Json = {"metadata": {"$deleteFromPrimitiveList/finalizers": [naming.FINALIZER]}}
# Clearing `managedFields` spares the API server their upkeep, which is half of a patch's cost.
RELEASE_DELETED_POD = {"metadata": REMOVE_FINALIZER["metadata"] | {"managedFields": [{}]}}

_MAX_ASKING_SECONDS = 2.0
_MAX_RELEASE_SECONDS = 20.0  # Within a pod's usual grace period.


async def release_dying_namespace(api: Api, config: ContextConfig) -> None:
    """For a worker that is stopping. It may live in that namespace, and be the last."""
    with suppress(KubeError, TimeoutError):
        async with asyncio.timeout(_MAX_RELEASE_SECONDS):
            if await _is_being_deleted(api, config.namespace):
                await remove_finalizers(api, config, dry_run=False)


async def _is_being_deleted(api: Api, namespace: str) -> bool:
    """A worker may not read its namespace, but any dry run in it is told."""
    try:
        async with asyncio.timeout(_MAX_ASKING_SECONDS):
            await api.pods(namespace).create({"metadata": {"name": "probe"}}, dry_run="All")
    except ApiError as error:
        causes = error.details.get("causes") or ()
        return any(each.get("reason") == "NamespaceTerminating" for each in causes)
    return False


async def remove_finalizers(api: Api, config: ContextConfig, *, dry_run: bool) -> list[str]:
    """Returns the pods' names. No pod is stopped, but one that was already deleted now goes."""
    pods, names = api.pods(config.namespace), []
    async for page in pods.pages(label_selector=f"{naming.INSTALL}={config.install}"):
        for metadata in (pod["metadata"] for pod in page["items"]):
            if naming.FINALIZER in (metadata.get("finalizers") or ()):
                names.append(metadata["name"])
    for name in () if dry_run else names:
        try:
            await pods.patch(name, REMOVE_FINALIZER, "strategic")
        except ApiError as error:
            if error.reason != "NotFound":
                raise
    return names
