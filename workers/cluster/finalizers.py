"""Removing the broker's finalizers from its pods, when no worker is coming back to do it."""

from workers.config.context import ContextConfig
from workers.kube.api import Api
from workers.kube.errors import ApiError
from workers.manifests import naming

REMOVE_FINALIZER = {"metadata": {"$deleteFromPrimitiveList/finalizers": [naming.FINALIZER]}}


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
