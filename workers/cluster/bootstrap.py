"""What a worker reads from its cluster, or creates there, before it takes the context's lease."""

from base64 import b64decode
from dataclasses import dataclass, field

from broker.errors import Refused
from broker.model.sealing import new_private_key, public_key_of
from broker.types import Json
from workers.cluster.survey import Survey, survey
from workers.config.context import OWN_ACCOUNT, ContextConfig
from workers.kube.api import Api, Resource
from workers.kube.errors import ApiError
from workers.ledger.lease import IdentityClash
from workers.manifests import naming

_KEY_FIELD = "private-key"


@dataclass(frozen=True)
class Bootstrap:
    """The context's private key, and a first survey of the cluster."""

    private_key: str = field(repr=False)
    survey: Survey


async def prepare(api: Api, config: ContextConfig, bound_identity: str | None) -> Bootstrap:
    private_key = await _ensure_private_key(api, config, bound_identity)
    if config.settings.identity(config.context) == "SERVICE_ACCOUNT":
        # It has no rights until an administrator binds a role to it.
        accounts = api.service_accounts(config.namespace)
        if await accounts.find(OWN_ACCOUNT) is None:
            await _create_if_absent(accounts, {"metadata": {"name": OWN_ACCOUNT}})
    return Bootstrap(private_key, await survey(api, config))


async def _create_if_absent(objects: Resource, manifest: Json) -> None:
    try:
        await objects.create(manifest)
    except ApiError as error:
        if error.reason != "AlreadyExists":
            raise


async def _ensure_private_key(api: Api, config: ContextConfig, bound: str | None) -> str:
    """`bound` is the public key that Redis knows this context by. With none, a key is made."""
    while (key := await stored_private_key(api, config)) is None:
        if bound:
            raise IdentityClash.no_key(config.context, key_secret_name(config))
        name = naming.identity_name(config.install)
        secret = {
            "metadata": {"name": name, "labels": {naming.INSTALL: config.install}},
            "immutable": True,
            "stringData": {_KEY_FIELD: new_private_key()},
        }
        await _create_if_absent(api.secrets(config.namespace), secret)
    if bound and public_key_of(key) != bound:
        raise IdentityClash.other_cluster(config.context)
    return key


def key_secret_name(config: ContextConfig) -> str:
    return f"{config.namespace}/{naming.identity_name(config.install)}"


async def stored_private_key(api: Api, config: ContextConfig) -> str | None:
    name = naming.identity_name(config.install)
    try:
        secret = await api.secrets(config.namespace).get(name)
    except ApiError as error:
        if error.reason != "NotFound":
            raise
        return None
    try:
        key = b64decode(secret["data"][_KEY_FIELD]).decode()
        public_key_of(key)
    except (KeyError, ValueError, TypeError):
        raise Refused(f"The Secret {key_secret_name(config)} holds no key. Delete it.") from None
    return key
