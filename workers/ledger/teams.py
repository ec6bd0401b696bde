"""The teams' accounts in the ledger, and what a claim says about teams."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson

from broker.store.job_record import JobRecord
from broker.types import Json
from workers.ledger.attempts import AttemptId
from workers.ledger.scripts import Scripts, as_dict, as_json
from workers.placement.requests import Requests
from workers.queueing.entitlements import Grant
from workers.queueing.teams import NO_TEAM, DecayedUse, TeamRules, TeamsUpdate, TeamUsage

_MAX_NAMED_VICTIMS = 3


@dataclass(frozen=True)
class Charge:
    """One attempt's part of what its team holds."""

    team: str
    owner: str
    model: str
    gpus: int
    protected: bool

    @classmethod
    def of(
        cls, rules: TeamRules, owner: str, model: str, gpus: int, *, preemptible: bool
    ) -> "Charge":
        return cls(rules.team_of(owner), owner, rules.counted_as(model), gpus, not preemptible)


class TeamClaim(NamedTuple):
    """What a claim charges to a team, and whom it stops. `needs` is what each rank takes."""

    charge: Charge
    grant: Grant
    needs: Sequence[Requests] = ()

    def as_input(self) -> Json:
        if not (victims := self.grant.victims):
            return {"charge": self.charge}
        ids = [each.id for each in victims]
        more = f" and {len(ids) - _MAX_NAMED_VICTIMS} more" if ids[_MAX_NAMED_VICTIMS:] else ""
        named = ", ".join(ids[:_MAX_NAMED_VICTIMS])
        jobs = [(each.id, each.attempt) for each in victims]
        return {
            "charge": self.charge,
            "guaranteed": not self.grant.borrows,
            "stops": [
                {"id": job.id, "attempt": job.attempt, "floor": floor}
                for job, floor in self.grant.floors.items()
            ],
            "victims": as_json({"jobs": jobs, "needs": self.needs}),
            "message": f"waiting for these jobs to stop: {named}{more}",
        }


def victims_of(job: JobRecord) -> list[AttemptId]:
    return [(job_id, number) for job_id, number in (job.victims or {}).get("jobs", ())]


def room_kept_for(job: JobRecord) -> list[Requests]:
    """What each of its ranks needs, if the job has stopped others for that room."""
    return [tuple(map(tuple, each)) for each in (job.victims or {}).get("needs", ())]


def teams_update(answer: list[Any]) -> TeamsUpdate | None:
    """From `teams_usage` in lib/teams.lua."""
    if not answer:
        return None
    teams, owners = (
        {name: orjson.loads(text) for name, text in as_dict(flat).items()} for flat in answer[:2]
    )
    installed = Counter[str]()
    for text in answer[2]:
        installed.update(orjson.loads(text))
    return TeamsUpdate(
        {
            name: TeamUsage(dict(each["held"]), dict(each["protected"]), _use(each))
            for name, each in teams.items()
        },
        {name: _use(each) for name, each in owners.items()},
        installed,
    )


def _use(account: Json) -> DecayedUse:
    return DecayedUse(*(account.get(name, 0) for name in DecayedUse._fields))


class TeamLedger:
    """Keeps one context's part of the teams' accounts, under its lease."""

    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts

    async def recount(self, rules: TeamRules | None, charges: Mapping[AttemptId, Charge]) -> None:
        fields = {"guaranteed", "max_gpus"}
        terms = rules and {name: rules.terms(name) for name in (NO_TEAM, *rules.teams)}
        await self._scripts.run(
            "teams_recount",
            rules={
                n: t.model_dump(include=fields, exclude_none=True) for n, t in (terms or {}).items()
            },
            half_life=rules and rules.half_life,
            charges={job_id: charge for (job_id, _), charge in charges.items()},
            attempts=dict(charges.keys()),
        )

    async def set_installed(self, gpus: Mapping[str, int]) -> None:
        text = as_json(dict(sorted(gpus.items())))
        await self._scripts.run("teams_set_installed", installed=text)
