"""Owners' secrets in one context: unsealed here, stored as Kubernetes Secrets, never logged."""

from base64 import b64encode
from collections.abc import Awaitable, Callable, Mapping

import structlog

from broker.errors import Refused
from broker.model.commands import Command, SecretDelete, SecretPut
from broker.model.sealing import Address, unseal
from broker.model.secrets import check_secret
from broker.store.holdings import Holding
from workers.backoff import Backoff
from workers.intake import Handler, Reply, body_of
from workers.kube.api import Api, Json
from workers.kube.errors import ApiError, KubeError
from workers.ledger.contexts import ContextLedger
from workers.pods import naming
from workers.pods.order import Site

_REVISION = "broker/revision"

_log = structlog.get_logger()


class Vault:
    def __init__(self, api: Api, site: Site, ledger: ContextLedger, private_key: str) -> None:
        self._api = api
        self._site = site
        self._ledger = ledger
        self._private_key = private_key
        self.handlers: dict[str, Handler] = {"secret_put": self._put, "secret_delete": self._delete}

    async def _put(self, command: Command) -> Reply:
        body, owner, context = body_of(command, SecretPut), command.owner, self._site.context
        address = Address(owner, body.name, body.kind, context, body.revision)
        values = unseal(body.sealed, address, self._private_key)
        check_secret(body.name, body.kind, values)
        holding = Holding(body.name, context, body.revision, body.kind, tuple(sorted(values)))
        if await self._is_news(owner, holding):
            await _persistently(lambda: self._write(owner, holding, values))
            await self._ledger.record_secret(owner, holding)
        return {}

    async def _delete(self, command: Command) -> Reply:
        body = body_of(command, SecretDelete)
        holding = Holding(body.name, self._site.context, body.revision)
        if await self._is_news(command.owner, holding):
            await _persistently(lambda: self._write(command.owner, holding, None))
            await self._ledger.record_secret(command.owner, holding)
        return {}

    async def _is_news(self, owner: str, new: Holding) -> bool:
        return all(
            known.revision < new.revision
            for known in await self._ledger.holdings(owner)
            if (known.name, known.context) == (new.name, new.context)
        )

    async def _write(
        self, owner: str, holding: Holding, values: Mapping[str, bytes] | None
    ) -> None:
        """Conditional on what it read, so that a paused worker cannot undo its successor's work."""
        name = naming.secret_name(self._site.install, owner, holding.name)
        path = self._site.path("secrets", name)
        try:
            metadata = (await self._api.get(path))["metadata"]
        except ApiError as error:
            if error.status != 404:
                raise
            if values is not None:
                manifest = self._manifest(name, owner, holding, values)
                await self._api.create(self._site.path("secrets"), manifest)
            return
        if int((metadata.get("annotations") or {}).get(_REVISION, 0)) > holding.revision:
            return
        version = {"resourceVersion": metadata["resourceVersion"]}
        if values is None:
            await self._api.delete(path, {"preconditions": version})
        else:
            manifest = self._manifest(name, owner, holding, values)
            manifest["metadata"] |= version
            await self._api.replace(path, manifest)

    def _manifest(
        self, name: str, owner: str, holding: Holding, values: Mapping[str, bytes]
    ) -> Json:
        return {
            "metadata": {
                "name": name,
                "labels": {naming.INSTALL: self._site.install, "broker/kind": holding.kind},
                "annotations": {
                    "broker/owner": owner,
                    "broker/name": holding.name,
                    _REVISION: str(holding.revision),
                },
            },
            "data": {key: b64encode(value).decode() for key, value in values.items()},
        }


async def _persistently(write: Callable[[], Awaitable[None]]) -> None:
    """The command keeps its place meanwhile, so that no job starts without the secret."""
    backoff = Backoff()
    while True:
        try:
            return await write()
        except KubeError as error:
            if isinstance(error, ApiError) and error.status in (400, 403, 404, 413, 422):
                raise Refused(f"Kubernetes refused the secret: {error}") from None
            _log.warning("cannot write a secret yet", error=str(error))
        await backoff.sleep()
