"""Lifting the broker's finalizers, for when no worker is coming back to do it."""

from workers.config.context import Site
from workers.kube.api import Api
from workers.kube.errors import ApiError
from workers.manifests import naming

LIFT = {"metadata": {"$deleteFromPrimitiveList/finalizers": [naming.FINALIZER]}}


async def lift_finalizers(api: Api, site: Site, *, dry_run: bool) -> list[str]:
    """Returns the pods' names. No pod is stopped, but one that was already deleted now goes."""
    names = []
    async for page in api.pages(
        site.path("pods"), labelSelector=f"{naming.INSTALL}={site.install}"
    ):
        for metadata in (pod["metadata"] for pod in page["items"]):
            if naming.FINALIZER in (metadata.get("finalizers") or ()):
                names.append(metadata["name"])
    for name in () if dry_run else names:
        try:
            await api.patch(site.path("pods", name), LIFT, "strategic")
        except ApiError as error:
            if error.reason != "NotFound":
                raise
    return names
