"""Applying an account's manifests to a cluster, and getting the account's token."""

import asyncio
from base64 import b64decode
from collections.abc import Callable
from dataclasses import dataclass, field

from broker.errors import NotFound
from broker.types import Json
from workers.admin.accounts import manifests
from workers.admin.accounts.manifests import Account
from workers.kube.api import Api, Resource
from workers.kube.errors import ApiError

_MAX_TOKEN_WAIT = 3
_YEAR = 365 * 24 * 3600


@dataclass(frozen=True)
class AccountToken:
    """A service account's token, and its expiry time if it has one."""

    text: str = field(repr=False)
    expires: str | None = None


class AccountApplier:
    """Creates or updates one account in one cluster. `report` gets a line for each change."""

    def __init__(self, api: Api, account: Account, report: Callable[[str], None]) -> None:
        self._api = api
        self._account = account
        self._report = report

    async def dry_run(self) -> None:
        """Raises what `apply` would be refused with, and changes nothing."""
        account = self._account
        if account.scope == "existing" and not await self._find(manifests.service_account(account)):
            raise NotFound(
                f"there is no service account {account.name} in namespace {account.namespace}. "
                "Name it with --service-account and --namespace, or leave out --existing."
            )
        for manifest in manifests.wanted(account):
            try:
                await self._create_or_update(manifest, dry_run="All")
            except ApiError as error:
                if error.status != 404:  # A dry run did not create its namespace or role.
                    raise

    async def apply(self) -> AccountToken:
        secret, is_new = manifests.token_secret(self._account), False
        for manifest in manifests.wanted(self._account):
            if change := await self._create_or_update(manifest):
                self._report(f"{change} {_describe(manifest)}")
                is_new = manifest == secret
        await self._delete_unwanted()
        return await self._token(secret, _MAX_TOKEN_WAIT if is_new else 0)

    async def _create_or_update(self, manifest: Json, dry_run: str | None = None) -> str | None:
        try:
            found = await self._find(manifest)
        except ApiError as error:
            # Whoever administers one namespace may have no right to read the object itself.
            if error.status == 403 and manifest["kind"] == "Namespace":
                return None
            raise
        objects = self._objects(manifest)
        if found is None:
            await objects.create(manifest, dry_run=dry_run)
            return "created"
        changed = {
            key: manifest[key]
            for key in ("rules", "subjects", "roleRef")
            if found.get(key) != manifest.get(key)
        }
        if changed:
            await objects.patch(manifest["metadata"]["name"], changed, dry_run=dry_run)
        return "updated" if changed else None

    async def _delete_unwanted(self) -> None:
        forbidden = False
        for manifest in manifests.unwanted(self._account):
            try:
                await self._objects(manifest).delete(manifest["metadata"]["name"])
                self._report(f"deleted {_describe(manifest)}")
            except ApiError as error:
                if error.status not in (403, 404):
                    raise
                forbidden |= error.status == 403
        if forbidden:
            self._report("you may not delete wider roles, so any from an earlier run remain")

    async def _token(self, secret: Json, timeout: float) -> AccountToken:
        """The one that the cluster's token controller puts in the Secret, which never expires."""
        clock = asyncio.get_running_loop().time
        deadline = clock() + timeout
        while True:
            found = await self._objects(secret).get(secret["metadata"]["name"])
            if token := (found.get("data") or {}).get("token"):
                return AccountToken(b64decode(token).decode())
            if clock() >= deadline:
                return await self._expiring_token(found)
            await asyncio.sleep(0.1)

    async def _expiring_token(self, secret: Json) -> AccountToken:
        """Bound to the Secret, so that deleting that revokes this kind too."""
        bound_to = {"kind": "Secret", "apiVersion": "v1"}
        bound_to |= {key: secret["metadata"][key] for key in ("name", "uid")}
        request = {"spec": {"expirationSeconds": _YEAR, "boundObjectRef": bound_to}}
        accounts = self._api.service_accounts(self._account.namespace)
        answer = await accounts.create(request, name=self._account.name, subresource="token")
        return AccountToken(answer["status"]["token"], answer["status"]["expirationTimestamp"])

    async def _find(self, manifest: Json) -> Json | None:
        return await self._objects(manifest).find(manifest["metadata"]["name"])

    def _objects(self, manifest: Json) -> Resource:
        return self._api.of_kind(manifest["kind"], manifest["metadata"].get("namespace", ""))


def _describe(manifest: Json) -> str:
    return f"{manifest['kind']} {manifest['metadata']['name']}"
