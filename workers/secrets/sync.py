"""Owners' secrets in one context: unsealed here, stored as Kubernetes Secrets, never logged."""

import asyncio
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NoReturn

import structlog

from broker.errors import Refused
from broker.model.commands import Command, SecretDelete, SecretPut
from broker.model.sealing import SecretBinding, unseal
from broker.model.secrets import content_of
from broker.store.secret_refs import SecretRef
from broker.types import Json
from workers.backoff import retry
from workers.config.context import ContextConfig
from workers.intake.bodies import body_of
from workers.intake.dispatch import Handler, Reply
from workers.intake.entries import Postponed
from workers.kube.api import Api
from workers.kube.errors import ApiError, KubeError
from workers.ledger.signers import log_change
from workers.manifests import naming
from workers.manifests.merging import merge
from workers.manifests.secret_mounts import object_name
from workers.secrets.records import SecretRecords
from workers.secrets.value_cache import SecretValueCache

_REVISION = "broker/revision"
_SWEEP_SECONDS = 3.0

_log = structlog.get_logger()


class SecretSync:
    """Handles `secret_put` and `secret_delete`, and keeps the Kubernetes Secrets to match."""

    def __init__(
        self,
        api: Api,
        config: ContextConfig,
        records: SecretRecords,
        private_key: str,
        secret_values: SecretValueCache,
    ) -> None:
        self._secrets = api.secrets(config.namespace)
        self._config = config
        self._records = records
        self._private_key = private_key
        self._secret_values = secret_values
        self.handlers: dict[str, Handler] = {"secret_put": self._put, "secret_delete": self._delete}

    async def sweep(self) -> NoReturn:
        """Removes each launch command's secret once no job needs it."""
        while True:
            # First, so that logs which an earlier worker left unsaved can still be masked.
            await asyncio.sleep(_SWEEP_SECONDS)
            for owner, secret_ref in await self._records.spent_secrets():
                if self._secret_values.in_use(owner, secret_ref.name):
                    continue
                try:
                    await self._store(owner, secret_ref, None)
                except Refused as refusal:
                    _log.warning("cannot remove a submission's secret", error=str(refusal))
                else:
                    await self._records.forget_secret(owner, secret_ref.name)

    async def _put(self, command: Command) -> Reply:
        body, owner, context = body_of(command, SecretPut), command.owner, self._config.context
        address = SecretBinding(owner, body.name, body.kind, context, body.revision)
        given = unseal(body.sealed, address, self._private_key)
        values = content_of(f"secret {body.name}", body.kind, given)
        new = SecretRef(body.name, context, body.revision, body.kind, tuple(sorted(values)))
        try:
            await self._replace(owner, new, values, body.jobs)
        except Refused as refusal:
            if not body.jobs:
                raise
            # Nobody hears the answer, and the values are nowhere else.
            _log.warning("cannot store a submission's secret yet", error=str(refusal))
            raise Postponed from None
        log_change("secret_put", command, name=body.name)
        return None if body.jobs else {}

    async def _delete(self, command: Command) -> Reply:
        body = body_of(command, SecretDelete)
        tombstone = SecretRef(body.name, self._config.context, body.revision)
        existed = await self._replace(command.owner, tombstone, None)
        log_change("secret_delete", command, name=body.name)
        return {"existed": existed}

    async def _replace(
        self,
        owner: str,
        new: SecretRef,
        values: Mapping[str, bytes] | None,
        jobs: Sequence[str] = (),
    ) -> bool:
        """Returns whether there was anything to replace."""
        rivals = [
            each for each in await self._records.secret_refs(owner) if new.competes_with(each)
        ]
        old = [each for each in rivals if not each.deleted]
        if any(each.revision >= new.revision for each in rivals):
            return bool(old)
        kept = None
        if values is not None:
            await self._store(owner, new, values)
            kept = object_name(self._config.install, owner, new)
        for each in old:
            if object_name(self._config.install, owner, each) != kept:
                await self._store(owner, replace(each, revision=new.revision), None)
        ousted = [SecretRef(e.name, new.context, new.revision) for e in old if e.name != new.name]
        if jobs:
            await self._records.record_launch_secret(owner, new, jobs)
        else:
            await self._records.record_secrets(owner, [*ousted, new])
        return bool(old)

    async def _store(
        self, owner: str, secret_ref: SecretRef, values: Mapping[str, bytes] | None
    ) -> None:
        """The command keeps its place meanwhile, so that no job starts without the secret."""
        await retry(lambda: self._write(owner, secret_ref, values), _on_error, errors=KubeError)
        self._secret_values.changed()

    async def _write(
        self, owner: str, secret_ref: SecretRef, values: Mapping[str, bytes] | None
    ) -> None:
        """Conditional on what it read, so that a paused worker cannot undo its successor's work."""
        name = object_name(self._config.install, owner, secret_ref)
        if (old := await self._secrets.find(name)) is None:
            if values is not None:
                await self._secrets.create(self._manifest(name, owner, secret_ref, values))
            return
        metadata = old["metadata"]
        version = {"resourceVersion": metadata["resourceVersion"]}
        if int((metadata.get("annotations") or {}).get(_REVISION, 0)) > secret_ref.revision:
            return
        await self._secret_values.retire(owner, secret_ref.name, old.get("data") or {})
        if values is None:
            await self._secrets.delete(name, {"preconditions": version})
        else:
            manifest = self._manifest(name, owner, secret_ref, values)
            manifest["metadata"] |= version
            await self._secrets.replace(name, manifest)

    def _manifest(
        self, name: str, owner: str, secret_ref: SecretRef, values: Mapping[str, bytes]
    ) -> Json:
        own = {
            "name": name,
            "labels": {naming.INSTALL: self._config.install, "broker/kind": secret_ref.kind},
            "annotations": {
                "broker/owner": owner,
                "broker/name": secret_ref.name,
                _REVISION: str(secret_ref.revision),
            },
        }
        metadata: Json = {}
        for layer in (*self._config.metadata, own):
            merge(metadata, layer)
        return {
            "metadata": metadata,
            "type": "kubernetes.io/dockerconfigjson" if secret_ref.kind == "registry" else "Opaque",
            "data": {naming.data_key(k): b64encode(value).decode() for k, value in values.items()},
        }


async def _on_error(error: KubeError) -> None:
    if isinstance(error, ApiError) and error.status in (400, 403, 404, 413, 422):
        raise Refused(f"Kubernetes refused the secret: {error}") from None
    _log.warning("cannot write a secret yet", error=str(error))
