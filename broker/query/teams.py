"""Reads who is in which team, and what each team is guaranteed, uses and waits for."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache, partial

import orjson

from broker.errors import NotFound
from broker.model.gpu_names import canonical, model_and_units
from broker.model.options import options_of
from broker.model.problems import suggestion
from broker.model.records import TeamGpus, TeamHours, Usage
from broker.model.resources import Resources
from broker.model.teams import Team, counted_as, team_of
from broker.store.connection import Connection
from broker.types import Json

_PAGE = 200

GpuCounts = Counter[tuple[str | None, str]]
"""GPUs by team and model. The team None stands for all owners who are in no team."""


class Roster:
    """The installation's teams, as they were when they were read."""

    def __init__(self, teams: Mapping[str, Team]) -> None:
        self.teams = teams
        self.team_of = lru_cache(maxsize=65536)(partial(team_of, teams))
        self.guaranteed: GpuCounts = Counter()
        for name, team in teams.items():
            for model, count in team.guaranteed.items():
                self.guaranteed[name, canonical(model)] = count
        self.models = sorted({model for _, model in self.guaranteed})

    def require(self, team: str) -> None:
        if team not in self.teams:
            hint = suggestion(team, self.teams) or ". `broker teams` lists the teams."
            raise NotFound(f"There is no team {team!r}{hint}")


async def read_roster(connection: Connection) -> Roster:
    rules = orjson.loads(await connection.one("HGET", connection.keys.rules, "json") or "{}")
    # A newer worker may have stored fields that this release does not know.
    return Roster(
        {
            name: Team(members=team.get("members", ()), guaranteed=team.get("guaranteed", {}))
            for name, team in (rules.get("teams") or {}).items()
        }
    )


async def read_teams(connection: Connection) -> list[TeamGpus]:
    roster = await read_roster(connection)
    if not roster.teams:
        return []
    waiting = await read_waiting(connection, roster)
    return team_rows(roster, await read_used(connection), waiting)


async def read_used(connection: Connection) -> GpuCounts:
    used: GpuCounts = Counter()
    for team, account in (await connection.one("HGETALL", connection.keys.teams)).items():
        for model, count in (orjson.loads(account).get("held") or {}).items():
            used[team or None, model] = int(count)
    return used


async def read_waiting(connection: Connection, roster: Roster) -> GpuCounts:
    """It costs a step for each line, however many jobs wait in it."""
    keys, cursor = connection.keys, 0
    waiting: GpuCounts = Counter()
    seen: set[str] = set()  # A scan can give a line twice.
    while True:
        cursor, page = await connection.one("HSCAN", keys.lines, cursor, "COUNT", _PAGE)
        lines = {line: orjson.loads(shape) for line, shape in page.items() if line not in seen}
        seen.update(lines)
        lengths = await connection.many(("ZCARD", keys.line(line)) for line in lines)
        for shape, length in zip(lines.values(), lengths, strict=True):
            if length and (wanted := _most_wanted(shape["spec"].get("resources", {}))):
                model, units = wanted
                pool = roster.team_of(shape["owner"]), counted_as(model, roster.models)
                waiting[pool] += units * shape["spec"].get("num_nodes", 1) * length
        if not cursor:
            return waiting


def team_rows(roster: Roster, used: GpuCounts, waiting: GpuCounts) -> list[TeamGpus]:
    guaranteed = roster.guaranteed
    pools = {*guaranteed, *used, *waiting}
    rows = [
        TeamGpus(
            team=pool[0],
            model=pool[1],
            guaranteed=guaranteed[pool],
            used=used[pool],
            borrowed=max(0, used[pool] - guaranteed[pool]),
            waiting=waiting[pool],
        )
        for pool in pools
    ]
    idle = roster.teams.keys() - {team for team, _ in pools}
    return sorted([*rows, *(TeamGpus(team=name, model=None) for name in idle)], key=_order)


def hours_by_team(roster: Roster, usage: Iterable[Usage]) -> list[TeamHours]:
    sums: dict[tuple[str | None, str], TeamHours] = {}
    for each in usage:
        team = roster.team_of(each.owner)
        before = sums[team, each.model].gpu_hours if (team, each.model) in sums else 0.0
        sums[team, each.model] = TeamHours(
            team=team,
            model=each.model,
            gpu_hours=before + each.gpu_hours,
            since=each.since,
            until=each.until,
        )
    return sorted(sums.values(), key=_order)


def _order(row: TeamGpus | TeamHours) -> tuple[bool, str, str]:
    return row.team is None, row.team or "", row.model or ""


def _most_wanted(resources: Json) -> tuple[str, int] | None:
    """The model of the job's first option, and how many of it each pod takes."""
    first = (resources.get("any_of") or resources.get("ordered") or [{}])[0]
    accelerators = first.get("accelerators") or resources.get("accelerators") or ()
    instance_type = first.get("instance_type") or resources.get("instance_type")
    return _request(tuple(accelerators[:1]), instance_type)


@lru_cache(maxsize=1024)
def _request(accelerators: tuple[str, ...], instance_type: str | None) -> tuple[str, int] | None:
    resources = Resources(accelerators=accelerators, instance_type=instance_type)
    if not (asked := options_of(resources)[0].accelerator):
        return None
    if asked.name is None:
        return str(asked).rpartition(":")[0], asked.count
    return model_and_units(asked.name, asked.count)
