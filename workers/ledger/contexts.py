"""What a context's worker records of its cluster and of the secrets there."""

from collections.abc import Mapping
from itertools import islice
from typing import Literal

from broker.store.holdings import Holding, read_holdings
from workers.ledger.scripts import Scripts, as_json

_ENTRIES_AT_ONCE = 500

Table = Literal["nodes", "hardware"]


class ContextLedger:
    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts
        self._keys = scripts.keys

    async def describe(self, *, ready: bool, message: str, gpus: str | None) -> None:
        await self._scripts.run("describe", ready="1" if ready else "", message=message, gpus=gpus)

    async def table(self, table: Table) -> dict[str, str]:
        key = getattr(self._keys, table)(self._scripts.context)
        return dict(await self._scripts.read("HGETALL", key))

    async def rewrite(self, table: Table, old: Mapping[str, str], new: Mapping[str, str]) -> None:
        """Sends only the difference."""
        changes = {name: text for name, text in new.items() if old.get(name) != text}
        pending = iter((changes | dict.fromkeys(old.keys() - new.keys(), "")).items())
        while page := dict(islice(pending, _ENTRIES_AT_ONCE)):
            await self._scripts.run("describe", **{str(table): page})

    async def note(self, event_type: str, **members: object) -> None:
        await self._scripts.run("note", type=event_type, members=as_json(members))

    async def holdings(self, owner: str) -> list[Holding]:
        return read_holdings(await self._scripts.read("HGETALL", self._keys.secrets(owner)))

    async def record_secret(self, owner: str, holding: Holding) -> None:
        await self._scripts.run(
            "secret",
            type="secret.deleted" if holding.deleted else "secret.stored",
            owner=owner,
            name=holding.name,
            record=holding.as_json(),
        )
