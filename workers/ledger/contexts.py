"""What a context's worker records of its cluster and of the secrets there."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Literal

import orjson

from broker.model.records import END_STATES
from broker.query.jobs import JobRecord
from broker.store.secret_refs import SecretRef, read_secret_refs
from workers.ledger.scripts import Scripts, as_json
from workers.secrets.selection import SecretSelector

_ENTRIES_AT_ONCE = 500
# A secret is sent just before its launch command. By now, that is not coming.
_ARRIVAL_SECONDS = 600

Table = Literal["nodes", "hardware", "avoided"]


class ContextLedger:
    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts
        self._keys = scripts.keys
        self._launch_secrets = self._keys.launch_secrets(scripts.context)
        # For each of those, its revision and the jobs not yet seen to have ended.
        self._awaited: dict[str, tuple[int, list[str]]] = {}

    async def describe(self, *, ready: bool, message: str, gpus: str | None) -> None:
        await self._scripts.run(
            "context_set_status", ready="1" if ready else "", message=message, gpus=gpus
        )

    async def table(self, table: Table) -> dict[str, str]:
        key = getattr(self._keys, table)(self._scripts.context)
        return dict(await self._scripts.read("HGETALL", key))

    async def rewrite(self, table: Table, old: Mapping[str, str], new: Mapping[str, str]) -> None:
        """Sends only the difference."""
        changes = {name: text for name, text in new.items() if old.get(name) != text}
        pending = iter((changes | dict.fromkeys(old.keys() - new.keys(), "")).items())
        while page := dict(islice(pending, _ENTRIES_AT_ONCE)):
            await self._scripts.run("context_set_status", **{str(table): page})

    async def note(self, event_type: str, **members: object) -> None:
        await self._scripts.run("context_event", type=event_type, members=as_json(members))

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


_JOBS_AT_ONCE = 200


class OperationsLedger:
    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts
        self._keys = scripts.keys

    async def set_drained(self, owner: str, context: str, drained: bool) -> bool:
        """False if there is no such context."""
        return bool(
            await self._scripts.run("context_drain", owner=owner, context=context, drained=drained)
        )

    async def evacuate(self, owner: str, context: str) -> None:
        """Jobs with `infra_retries: 0` asked to run at most once, so they are left to finish."""
        read = self._scripts.read
        once: dict[str, bool] = {}
        ids: list[str] = []
        for job_id in await read("SMEMBERS", self._keys.active(context)):
            if fields := await read("HGETALL", self._keys.job(job_id)):
                spec = JobRecord(job_id, fields).plan["spec"]
                if spec not in once:
                    shared = orjson.loads(await read("HGET", self._keys.specs, spec))
                    once[spec] = shared.get("infra_retries") == 0
                ids += [] if once[spec] else [job_id]
        for start in range(0, len(ids), _JOBS_AT_ONCE):
            page = ids[start : start + _JOBS_AT_ONCE]
            await self._scripts.run("context_requeue_jobs", owner=owner, context=context, ids=page)

    async def forget(
        self, owner: str, context: str
    ) -> Literal["unknown", "served", "active", "forgotten"]:
        return await self._scripts.run("context_forget", owner=owner, context=context)  # type: ignore[no-any-return]
