"""Bringing a cluster into line with an account's manifests, and getting the account's token."""

import asyncio
from base64 import b64decode
from collections.abc import Callable
from dataclasses import dataclass, field

from broker.errors import NotFound
from broker.types import Json
from workers.admin.accounts import manifests
from workers.admin.accounts.manifests import Account, collection_of, path_of
from workers.kube.api import Api
from workers.kube.errors import ApiError

_CONTROLLER_SECONDS = 3
_YEAR = 365 * 24 * 3600


@dataclass(frozen=True)
class Token:
    text: str = field(repr=False)
    expires: str | None = None


class Granting:
    """`tell` gets a line for each change, and never a token."""

    def __init__(self, api: Api, account: Account, tell: Callable[[str], None]) -> None:
        self._api = api
        self._account = account
        self._tell = tell

    async def dry_run(self) -> None:
        """Raises what `grant` would be refused with, and changes nothing."""
        account = self._account
        if account.reach == "existing" and not await self._find(manifests.service_account(account)):
            raise NotFound(
                f"there is no service account {account.name} in namespace {account.namespace}. "
                "Name it with --service-account and --namespace, or leave out --existing."
            )
        for manifest in manifests.wanted(account):
            try:
                await self._put(manifest, dry_run="All")
            except ApiError as error:
                if error.status != 404:  # Its namespace or role has only been dry_run_answered too.
                    raise

    async def grant(self) -> Token:
        secret, is_new = manifests.token_secret(self._account), False
        for manifest in manifests.wanted(self._account):
            if change := await self._put(manifest):
                self._tell(f"{change} {_title(manifest)}")
                is_new = manifest == secret
        await self._revoke()
        return await self._token(secret, _CONTROLLER_SECONDS if is_new else 0)

    async def _put(self, manifest: Json, dry_run: str | None = None) -> str | None:
        try:
            found = await self._find(manifest)
        except ApiError as error:
            # Whoever administers one namespace may have no right to read the object itself.
            if error.status == 403 and manifest["kind"] == "Namespace":
                return None
            raise
        if found is None:
            await self._api.create(collection_of(manifest), manifest, dryRun=dry_run)
            return "created"
        drift = {
            key: manifest[key]
            for key in ("rules", "subjects", "roleRef")
            if found.get(key) != manifest.get(key)
        }
        if drift:
            await self._api.patch(path_of(manifest), drift, dryRun=dry_run)
        return "updated" if drift else None

    async def _revoke(self) -> None:
        forbidden = False
        for manifest in manifests.unwanted(self._account):
            try:
                await self._api.delete(path_of(manifest))
                self._tell(f"deleted {_title(manifest)}")
            except ApiError as error:
                if error.status not in (403, 404):
                    raise
                forbidden |= error.status == 403
        if forbidden:
            self._tell("you may not delete wider roles, so any from an earlier run remain")

    async def _token(self, secret: Json, patience: float) -> Token:
        """The one that the cluster's token controller puts in the Secret, which never expires."""
        clock = asyncio.get_running_loop().time
        deadline = clock() + patience
        while True:
            found = await self._api.get(path_of(secret))
            if token := (found.get("data") or {}).get("token"):
                return Token(b64decode(token).decode())
            if clock() >= deadline:
                return await self._expiring_token(found)
            await asyncio.sleep(0.1)

    async def _expiring_token(self, secret: Json) -> Token:
        """Bound to the Secret, so that deleting that revokes this kind too."""
        bond = {"kind": "Secret", "apiVersion": "v1"}
        bond |= {key: secret["metadata"][key] for key in ("name", "uid")}
        answer = await self._api.create(
            f"{path_of(manifests.service_account(self._account))}/token",
            {"spec": {"expirationSeconds": _YEAR, "boundObjectRef": bond}},
        )
        return Token(answer["status"]["token"], answer["status"]["expirationTimestamp"])

    async def _find(self, manifest: Json) -> Json | None:
        try:
            return await self._api.get(path_of(manifest))
        except ApiError as error:
            if error.status != 404:
                raise
            return None


def _title(manifest: Json) -> str:
    return f"{manifest['kind']} {manifest['metadata']['name']}"
