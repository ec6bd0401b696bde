"""A cluster's identity: a key pair in a Secret. Its public half names it, and seals secrets."""

from base64 import b64decode

from broker.errors import Refused
from broker.model.sealing import new_private_key, public_key_of
from workers.kube.api import Api
from workers.kube.errors import ApiError
from workers.ledger.lease import IdentityClash
from workers.manifests import naming
from workers.manifests.inputs import Site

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
