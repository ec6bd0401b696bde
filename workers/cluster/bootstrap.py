"""What a worker settles with its cluster before it may take the context's lease."""

from base64 import b64decode
from dataclasses import dataclass, field

from broker.errors import Refused
from broker.model.sealing import new_private_key, public_key_of
from workers.config.context import OWN_ACCOUNT, Site
from workers.kube.api import Api
from workers.kube.errors import ApiError
from workers.ledger.lease import IdentityClash
from workers.manifests import naming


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


_FIELD = "private-key"


async def private_key_of(api: Api, site: Site, bound: str | None) -> str:
    """`bound` is the public key that Redis knows this context by. With none, a key is made."""
    while (key := await stored_private_key(api, site)) is None:
        if bound:
            raise IdentityClash.no_key(site.context, secret_of(site))
        name = naming.identity_name(site.install)
        secret = {
            "metadata": {"name": name, "labels": {naming.INSTALL: site.install}},
            "immutable": True,
            "stringData": {_FIELD: new_private_key()},
        }
        try:
            await api.create(site.path("secrets"), secret)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
    if bound and public_key_of(key) != bound:
        raise IdentityClash.other_cluster(site.context)
    return key


def secret_of(site: Site) -> str:
    return f"{site.namespace}/{naming.identity_name(site.install)}"


async def stored_private_key(api: Api, site: Site) -> str | None:
    name = naming.identity_name(site.install)
    try:
        secret = await api.get(site.path("secrets", name))
    except ApiError as error:
        if error.reason != "NotFound":
            raise
        return None
    try:
        key = b64decode(secret["data"][_FIELD]).decode()
        public_key_of(key)
    except (KeyError, ValueError, TypeError):
        raise Refused(f"The Secret {secret_of(site)} holds no key. Delete it.") from None
    return key
