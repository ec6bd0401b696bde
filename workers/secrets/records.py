"""What Redis records of secrets: which ones each context holds, but never a value in the clear."""

from collections.abc import Sequence
from typing import NamedTuple

import orjson

from broker.model.records import END_STATES
from broker.store.secret_refs import SecretRef, read_secret_refs
from workers.ledger.scripts import Scripts, as_json
from workers.secrets.selection import SecretSelector

# A secret is sent just before its launch command. By now, that is not coming.
_ARRIVAL_SECONDS = 600


class Retired(NamedTuple):
    """Names the values of a replaced secret, which running pods may still know."""

    owner: str
    microseconds: int
    """Attempts that were placed up to then may know the values."""

    def field(self) -> str:
        return f"{self.microseconds}:{self.owner}"


class SecretRecords:
    """Reads and changes the records of one context's secrets, under its lease."""

    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts
        self._keys = scripts.keys
        self._launch_secrets = self._keys.launch_secrets(scripts.context)
        # For each of those, its revision and the jobs not yet seen to have ended.
        self._awaited: dict[str, tuple[int, list[str]]] = {}

    async def retire(self, retired: Retired, sealed: str) -> None:
        await self._scripts.run("secrets_retire", field=retired.field(), sealed=sealed)

    async def retired(self) -> dict[Retired, str]:
        stored = await self._scripts.read("HGETALL", self._keys.retired(self._scripts.context))
        parts = {field: field.partition(":") for field in stored}
        return {Retired(owner, int(at)): stored[field] for field, (at, _, owner) in parts.items()}

    async def forget_retired(self, retired: Retired) -> None:
        await self._scripts.run("secrets_retire", field=retired.field())

    async def now(self) -> float:
        return await self._scripts.now()

    async def secret_refs(self, owner: str) -> list[SecretRef]:
        return read_secret_refs(await self._scripts.read("HGETALL", self._keys.secrets(owner)))

    async def secrets_of(self, owner: str) -> SecretSelector:
        return SecretSelector(await self.secret_refs(owner), self._scripts.context)

    async def secrets_for(self, spec: str) -> tuple[list[SecretRef], list[str]]:
        """Of a stored spec's secrets, those that are here and the names of those that are not."""
        about = orjson.loads(await self._scripts.read("HGET", self._keys.shapes, spec))
        owners = await self.secrets_of(about["owner"])
        return owners.for_job(about["spec"].get("secrets"), about.get("launch_secret"))

    async def record_secrets(self, owner: str, secret_refs: Sequence[SecretRef]) -> None:
        changes = [
            {
                "name": each.name,
                "record": each.as_json(),
                "event": "secret.deleted" if each.deleted else "secret.stored",
            }
            for each in secret_refs
        ]
        await self._scripts.run("secrets_record", owner=owner, changes=changes)

    async def record_launch_secret(
        self, owner: str, secret_ref: SecretRef, jobs: Sequence[str]
    ) -> None:
        awaited = as_json([secret_ref.revision, jobs])
        change = {"name": secret_ref.name, "record": secret_ref.as_json(), "jobs": awaited}
        await self._scripts.run("secrets_record", owner=owner, changes=[change])

    async def forget_secret(self, owner: str, name: str) -> None:
        await self._scripts.run("secrets_record", owner=owner, changes=[{"name": name}])

    async def spent_secrets(self) -> list[tuple[str, SecretRef]]:
        """The launch commands' secrets here whose jobs have all ended, with their owners."""
        read, known = self._scripts.read, self._awaited
        self._awaited = {
            field: known.get(field) or orjson.loads(await read("HGET", self._launch_secrets, field))
            for field in await read("HKEYS", self._launch_secrets)
        }
        spent = []
        now = int((await read("TIME"))[0]) if self._awaited else 0
        for field, (revision, jobs) in self._awaited.items():
            overdue = now > revision / 1e6 + _ARRIVAL_SECONDS
            while jobs and await self._is_over(jobs[-1], overdue):
                jobs.pop()
            if not jobs:
                name, _, owner = field.partition("/")
                spent.append((owner, SecretRef(name, self._scripts.context, revision, "env")))
        return spent

    async def _is_over(self, job_id: str, overdue: bool) -> bool:
        # In this order, because a job moves from the inbox to the ledger.
        if await self._scripts.read("HEXISTS", self._keys.inbox, job_id):
            return False
        state = await self._scripts.read("HGET", self._keys.job(job_id), "state")
        return state in END_STATES if state else overdue
