"""What teams are guaranteed, what they hold, and whose turn it is for the GPUs that are left.

Owners who are in no team count together as `NO_TEAM`, which has no guarantee and no limit. For the
fair share, each of them is a team of one.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple

from broker.model.teams import Team, counted_as, team_of

NO_TEAM = ""
_UNNAMED = Team()
_MIN_RUN = 1.0


class Rank(NamedTuple):
    """What comes before the fair share. The lesser goes first, and may stop the greater."""

    borrows: bool = True
    negative_tier: int = 0


class DecayedUse(NamedTuple):
    """The GPU-seconds up to `time`, the older the less, and the GPUs in use since then."""

    rate: int = 0
    past: float = 0.0
    time: float = 0.0

    def at(self, now: float, half_life: float) -> float:
        """As lib/teams.lua works it out."""
        lifetime = half_life / math.log(2)
        kept = math.exp(-max(now - self.time, 0) / lifetime)
        return self.past * kept + self.rate * lifetime * (1 - kept)


@dataclass(frozen=True)
class TeamUsage:
    """One team's GPUs in all contexts, by model, without those that are being reclaimed."""

    held: Mapping[str, int] = field(default_factory=dict)
    protected: Mapping[str, int] = field(default_factory=dict)
    """Those of them whose jobs are not preemptible."""
    borrowed: DecayedUse = field(default_factory=DecayedUse)


@dataclass(frozen=True)
class TeamsUpdate:
    """Every team's usage, the owners whose use has changed, and all contexts' GPUs by model."""

    teams: Mapping[str, TeamUsage] = field(default_factory=dict)
    owners: Mapping[str, DecayedUse] = field(default_factory=dict)
    installed: Mapping[str, int] = field(default_factory=dict)


class TeamRules:
    """What the settings say of teams."""

    def __init__(self, teams: Mapping[str, Team], min_runtime: float, half_life: float) -> None:
        self.teams = teams
        self.min_runtime = min_runtime
        self.half_life = half_life
        self._models = sorted({model for team in teams.values() for model in team.guaranteed})
        self._team_of = lru_cache(maxsize=65536)(partial(team_of, teams))

    def team_of(self, owner: str) -> str:
        return self._team_of(owner) or NO_TEAM

    def terms(self, team: str) -> Team:
        return self.teams.get(team, _UNNAMED)

    def counted_as(self, model: str) -> str:
        return counted_as(model, self._models)

    def rank(self, owner: str, *, borrows: bool) -> Rank:
        return Rank(borrows, -self.terms(self.team_of(owner)).tier)


class TeamShares:
    """Each team's usage, with what the present cycle has granted and taken away."""

    def __init__(self, rules: TeamRules, weight_of: Callable[[str], float]) -> None:
        self.rules = rules
        self._weight_of = weight_of
        self._usage: Mapping[str, TeamUsage] = {}
        self._owners: dict[str, DecayedUse] = {}
        self._installed: Mapping[str, int] = {}
        self._run = _MIN_RUN
        self._now = 0.0
        self.begin_cycle(0.0)

    def read(self, update: TeamsUpdate, typical_run: float) -> bool:
        """Whether anything has changed that may let a job start."""
        changed = (update.teams, update.installed) != (self._usage, self._installed)
        self._usage, self._installed = update.teams, update.installed
        self._owners |= update.owners
        self._run = max(typical_run, _MIN_RUN)
        self.begin_cycle(self._now)
        return changed

    def begin_cycle(self, now: float) -> None:
        self._now = now
        self._granted = Counter[str]()
        self._held: dict[str, Counter[str]] = {}
        self._protected: dict[str, Counter[str]] = {}
        for team in (NO_TEAM, *self.rules.teams):
            usage = self._usage.get(team) or TeamUsage()
            self._held[team], self._protected[team] = Counter(usage.held), Counter(usage.protected)

    def grant(self, owner: str, model: str, gpus: int, *, preemptible: bool) -> None:
        """`gpus` is negative for a victim."""
        team, model = self.rules.team_of(owner), self.rules.counted_as(model)
        self._held[team][model] += gpus
        self._protected[team][model] += 0 if preemptible else gpus
        self._granted[owner] += gpus

    def held(self, team: str, model: str) -> int:
        return self._held[team][self.rules.counted_as(model)]

    def unused_guarantee(self, team: str, model: str) -> int:
        """Negative while the team borrows."""
        model = self.rules.counted_as(model)
        return self.rules.terms(team).guaranteed.get(model, 0) - self._held[team][model]

    def is_below_guarantee(self, owner: str) -> bool:
        team = self.rules.team_of(owner)
        guaranteed = self.rules.terms(team).guaranteed
        return any(count > self._held[team][model] for model, count in guaranteed.items())

    def borrowed(self, team: str) -> int:
        return sum(max(0, -self.unused_guarantee(team, model)) for model in self._held[team])

    def gpus_left(self, owner: str) -> int | None:
        """Of the `max_gpus` of the owner's team."""
        team = self.rules.team_of(owner)
        limit = self.rules.terms(team).max_gpus
        return None if limit is None else limit - self._held[team].total()

    def may_protect(self, owner: str, model: str, gpus: int) -> bool:
        """Whether a job that is never stopped would leave enough for every team's guarantee."""
        own, model = self.rules.team_of(owner), self.rules.counted_as(model)
        guaranteed = {t: self.rules.terms(t).guaranteed.get(model, 0) for t in self._protected}
        after = {team: each[model] + gpus * (team == own) for team, each in self._protected.items()}
        if after[own] <= guaranteed[own] or not any(n for t, n in guaranteed.items() if t != own):
            return True
        return sum(max(after[t], guaranteed[t]) for t in after) <= self._installed.get(model, 0)

    def group_of(self, owner: str) -> tuple[str, str]:
        """Those who share one turn: a team's owners, or one owner who is in no team."""
        team = self.rules.team_of(owner)
        return team, "" if team else owner

    def group_lead(self, owner: str) -> tuple[int, float]:
        """The group with the least goes next. Only what a team borrows counts against it."""
        if not (team := self.rules.team_of(owner)):
            return 0, self.lead(owner)
        terms, usage = self.rules.terms(team), self._usage.get(team) or TeamUsage()
        used = usage.borrowed.at(self._now, self.rules.half_life) + self.borrowed(team) * self._run
        return -terms.tier, used / terms.weight

    def lead(self, owner: str) -> float:
        """Within a group, the owner with the least goes next. What is held counts for a run."""
        use = self._owners.get(owner) or DecayedUse()
        ahead = (use.rate + self._granted[owner]) * self._run
        return (use.at(self._now, self.rules.half_life) + ahead) / self._weight_of(owner)
