"""A cluster's identity: a key pair in a Secret. Its public half names it, and seals secrets."""

from base64 import b64decode

from broker.errors import Refused
from broker.model.sealing import new_private_key, public_key_of
from workers.kube.api import Api, Json
from workers.kube.errors import ApiError
from workers.ledger.lease import IdentityClash
from workers.pods import naming
from workers.pods.order import Site

_FIELD = "private-key"


async def private_key_of(api: Api, site: Site, bound: str | None) -> str:
    """`bound` is the public key that Redis knows this context by. With none, a key is made."""
    name = naming.identity_name(site.install)
    secret = await _get(api, site.path("secrets", name))
    if secret is None and bound:
        raise IdentityClash.other_cluster(site.context)
    if secret is None:
        fresh = {
            "metadata": {"name": name, "labels": {naming.INSTALL: site.install}},
            "immutable": True,
            "stringData": {_FIELD: new_private_key()},
        }
        try:
            secret = await api.create(site.path("secrets"), fresh)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
            secret = await api.get(site.path("secrets", name))
    try:
        key = b64decode(secret["data"][_FIELD]).decode()
        public_key_of(key)
    except (KeyError, ValueError, TypeError):
        raise Refused(f"The Secret {site.namespace}/{name} holds no key. Delete it.") from None
    return key


async def _get(api: Api, path: str) -> Json | None:
    try:
        return await api.get(path)
    except ApiError as error:
        if error.status != 404:
            raise
    return None
