"""The secret values that running pods know, so that their logs can be masked.

A pod keeps a variable's old value after its secret has changed. So a replaced value stays in
Redis, sealed for this context, until the attempts that began before the change have gone.
"""

import asyncio
from base64 import b64decode
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn

from broker.errors import InvalidInput
from broker.model.sealing import SecretBinding, public_key_of, seal, unseal
from broker.model.secrets import is_launch_secret
from broker.store.secret_refs import SecretRef
from workers.config.context import ContextConfig
from workers.kube.api import Api
from workers.kube.errors import ApiError, KubeError
from workers.manifests.secret_mounts import object_name
from workers.secrets.masking import Mask
from workers.secrets.records import Retired, SecretRecords

_MAX_CACHED = 64
_SWEEP_SECONDS = 30.0


class Unmaskable(KubeError):
    """A value that the pod knew is gone."""

    def __str__(self) -> str:
        return "its secrets are gone, so they could not be masked"


@dataclass(eq=False)
class LogSource:
    """An attempt whose log is read. `lacking` names secrets that it had, and are gone."""

    job_id: str
    attempt: int
    owner: str
    ranks: int
    placed_at: float
    secrets: Sequence[SecretRef]
    lacking: Sequence[str] = ()


class SecretValueCache:
    """Reads secrets' values from Kubernetes, and builds the mask for each attempt's log."""

    def __init__(
        self, api: Api, config: ContextConfig, records: SecretRecords, private_key: str
    ) -> None:
        self._api = api
        self._config = config
        self._records = records
        self._private_key = private_key
        self._sources: Counter[LogSource] = Counter()
        self._retired: dict[Retired, Sequence[bytes]] = {}
        self._masks: dict[object, Mask] = {}
        self._changes = 0

    def register(self, source: LogSource) -> None:
        """Its values stay at hand until it has been unregistered as often."""
        self._sources[source] += 1

    def unregister(self, source: LogSource) -> None:
        self._sources[source] -= 1
        if not self._sources[source]:
            del self._sources[source]

    def in_use(self, owner: str, name: str) -> bool:
        return any(
            source.owner == owner and any(each.name == name for each in source.secrets)
            for source in self._sources
        )

    async def mask(self, source: LogSource) -> Mask:
        if any(map(is_launch_secret, source.lacking)):
            raise Unmaskable
        names = tuple(object_name(self._config.install, source.owner, s) for s in source.secrets)
        while True:
            retired = tuple(each for each in self._retired if _predates(source, each))
            if mask := self._masks.get((names, retired)):
                return mask
            changes = self._changes
            values = [value for each in retired for value in self._retired[each]]
            for name, secret in zip(names, source.secrets, strict=True):
                values += await self._values(name, source, secret)
            if changes == self._changes:
                if len(self._masks) >= _MAX_CACHED:
                    self._masks.clear()
                self._masks[names, retired] = Mask(values)

    async def retire(self, owner: str, name: str, data: Mapping[str, str]) -> None:
        """Just before a Secret is replaced or deleted. `data` is as Kubernetes has it."""
        if is_launch_secret(name) or not any(each.owner == owner for each in self._sources):
            return
        # With a margin for attempts that are claimed while the change is on its way.
        retired = Retired(owner, int((await self._records.now() + _SWEEP_SECONDS) * 1e6))
        values = {key: b64decode(text) for key, text in data.items()}
        sealed = seal(values, self._address(retired), public_key_of(self._private_key))
        await self._records.retire(retired, sealed)
        self._retired[retired] = list(values.values())

    def changed(self) -> None:
        self._changes += 1
        self._masks.clear()

    async def load(self) -> None:
        for retired, sealed in (await self._records.retired()).items():
            try:
                values = unseal(sealed, self._address(retired), self._private_key)
            except InvalidInput:  # The context has a new key.
                await self._records.forget_retired(retired)
            else:
                self._retired[retired] = list(values.values())

    async def sweep(self) -> NoReturn:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            for retired in list(self._retired):
                if not any(_predates(source, retired) for source in self._sources):
                    del self._retired[retired]
                    self.changed()
                    await self._records.forget_retired(retired)

    async def _values(self, name: str, source: LogSource, secret_ref: SecretRef) -> list[bytes]:
        try:
            secret = await self._api.secrets(self._config.namespace).get(name)
        except ApiError as error:
            if error.reason != "NotFound":
                raise
            retired = any(_predates(source, each) for each in self._retired)
            if is_launch_secret(secret_ref.name) or not retired:
                raise Unmaskable from None
            return []
        return [b64decode(text) for text in (secret.get("data") or {}).values()]

    def _address(self, retired: Retired) -> SecretBinding:
        return SecretBinding(
            retired.owner, "", "retired", self._config.context, retired.microseconds
        )


def _predates(source: LogSource, retired: Retired) -> bool:
    return source.owner == retired.owner and source.placed_at * 1e6 <= retired.microseconds
