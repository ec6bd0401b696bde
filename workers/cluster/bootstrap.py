"""What a worker settles with its cluster before it may take the context's lease."""

from dataclasses import dataclass, field

from workers.cluster.identity import private_key_of
from workers.config.settings import OWN_ACCOUNT
from workers.kube.api import Api
from workers.kube.errors import ApiError
from workers.manifests.inputs import Site


@dataclass(frozen=True)
class Prepared:
    private_key: str = field(repr=False)
    nvidia_runtime: bool


async def prepare(api: Api, site: Site, bound_identity: str | None) -> Prepared:
    private_key = await private_key_of(api, site, bound_identity)
    if site.settings.identity(site.context) == "SERVICE_ACCOUNT":
        await _ensure_account(api, site)
    return Prepared(private_key, await _has_nvidia_runtime(api))


async def _ensure_account(api: Api, site: Site) -> None:
    """It has no rights until an administrator binds a role to it."""
    try:
        await api.get(site.path("serviceaccounts", OWN_ACCOUNT))
    except ApiError as absence:
        if absence.status != 404:
            raise
        try:
            await api.create(site.path("serviceaccounts"), {"metadata": {"name": OWN_ACCOUNT}})
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise


async def _has_nvidia_runtime(api: Api) -> bool:
    try:
        await api.get("/apis/node.k8s.io/v1/runtimeclasses/nvidia")
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return False
    return True
