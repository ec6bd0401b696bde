"""The top level of the worker config."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated, Self

from pydantic import Field, PrivateAttr, field_validator

from broker.model.base import Input, Name, Seconds
from broker.model.gpu_names import canonical
from broker.model.resources import Image
from broker.model.signing import PublicKey
from broker.model.teams import Team, TeamName
from workers.config.artifacts import ArtifactSettings
from workers.config.context import KubernetesSettings
from workers.config.policy import Policy


class Owner(Input):
    """One owner's signing keys, share and limits."""

    public_keys: tuple[PublicKey, ...] = Field(
        (), description="From `broker keygen`. Once any owner has one, all commands are signed."
    )
    admin: bool = Field(False, description="May cancel any job, and sign for any owner.")
    may_act_for: tuple[Name, ...] = Field(
        (), description="Owners, or patterns such as shop/*, for whom it may send commands."
    )
    weight: float = Field(
        1, ge=0.001, le=1_000_000, description="Their share of GPU time, relative to others'."
    )
    max_gpus: int | None = Field(None, ge=0, description="GPUs in use at once, in all contexts.")
    max_queued: int | None = Field(None, ge=0, description="Waiting jobs. More are rejected.")
    max_upload_bytes: int = Field(
        500 * 10**6, ge=0, le=10**13, description="Of their uploads in Redis, as compressed."
    )


_DAY = 86_400
_Period = Annotated[Seconds, Field(ge=0)]


class Retention(Input):
    """How long what has ended is kept."""

    jobs: _Period = Field(7 * _DAY, description="Ended jobs that have no key.")
    keys: _Period = Field(30 * _DAY, description="Ended jobs that have one, and so their keys.")
    events: _Period = 7 * _DAY
    max_events: int = Field(5_000_000, ge=1, le=10**12)
    logs: _Period = Field(7 * _DAY, description="The saved tails of logs. They go with their job.")
    max_log_bytes: int = Field(256 * 10**6, ge=0, le=10**13, description="Of all of them together.")
    uploads: _Period = Field(3600, description="Uploads whose jobs never came.")

    @property
    def commands(self) -> float:
        """Replays are recognised for as long as any job is kept, and never for under a week."""
        return max(self.jobs, self.keys, 7 * _DAY)

    @property
    def interval(self) -> float:
        shortest = min(self.jobs, self.keys, self.events, self.logs, self.uploads)
        return min(max(shortest / 4, 0.5), 10)


class Scheduling(Input):
    """The settings of the scheduler."""

    reserve_after: Annotated[Seconds, Field(ge=-1)] = Field(
        300, description="How long a job waits before it reserves nodes. -1 is never."
    )
    min_runtime: _Period = Field(600, description="An attempt is not stopped for room before this.")
    half_life: Annotated[Seconds, Field(ge=1)] = Field(
        _DAY, description="Of past use, in the fair shares of teams and their owners."
    )

    @property
    def reserve_after_or_never(self) -> float | None:
        """`reserve_after`, as the scheduler takes it."""
        return None if self.reserve_after < 0 else self.reserve_after


_ANYONE = Owner()


class Settings(Input):
    """The worker config."""

    kubernetes: KubernetesSettings = Field(default_factory=KubernetesSettings)
    default_image: Image = Field(
        "docker.io/library/python:3.12-slim", description="For jobs that name none."
    )
    owners: dict[Name, Owner] = Field(default_factory=dict)
    teams: dict[TeamName, Team] = Field(default_factory=dict)
    scheduling: Scheduling = Field(default_factory=Scheduling)
    policy: Policy = Field(default_factory=Policy)
    retention: Retention = Field(default_factory=Retention)
    artifacts: ArtifactSettings = Field(default_factory=ArtifactSettings)
    lease: Annotated[Seconds, Field(ge=1)] = Field(
        8, description="How long a silent worker keeps its context before a standby takes it."
    )
    fence: Annotated[Seconds, Field(ge=0)] = Field(
        120, description="How long the ended pods of an inherited attempt are kept."
    )

    _removed: frozenset[str] = PrivateAttr(frozenset())

    @field_validator("teams")
    @classmethod
    def _consistent_teams(cls, teams: dict[str, Team]) -> dict[str, Team]:
        """Also spells each model as nodes' offers do."""
        homes: dict[str, str] = {}
        spelt = {}
        for name, team in teams.items():
            for member in team.members:
                if (other := homes.setdefault(member, name)) != name:
                    raise ValueError(f"{member} is a member of both {other} and {name}")
            guaranteed = {canonical(model): count for model, count in team.guaranteed.items()}
            if len(guaranteed) < len(team.guaranteed):
                raise ValueError(f"{name}: guaranteed names one model twice")
            spelt[name] = team.model_copy(update={"guaranteed": guaranteed})
        return spelt

    def owner(self, name: str) -> Owner:
        """The entry `*` stands for all who have none."""
        return self.owners.get(name) or self.owners.get("*") or _ANYONE

    def is_admin(self, name: str) -> bool:
        return self.owner(name).admin

    def acts_for_others(self, name: str) -> bool:
        return self.is_admin(name) or bool(self.owner(name).may_act_for)

    def may_act_for(self, actor: str, owner: str) -> bool:
        """No pattern reaches an owner who acts for others, whose rights would come with it."""
        if actor == owner or self.is_admin(actor):
            return True
        patterns = () if self.acts_for_others(owner) else self.owner(actor).may_act_for
        return any(each == owner or fnmatchcase(owner, each) for each in patterns)

    def actors_for(self, owner: str) -> list[str]:
        """The other entries that may act for this owner, the admins among them."""
        return [name for name in self._actors if name != owner and self.may_act_for(name, owner)]

    @property
    def _actors(self) -> list[str]:
        return [name for name, each in self.owners.items() if each.admin or each.may_act_for]

    @property
    def is_open(self) -> bool:
        """Whether the rules set nobody apart, so that anyone may act for anyone."""
        return not (self._actors or self.requires_signatures)

    def may_operate(self, name: str) -> bool:
        """On contexts. Anyone may, in an installation that has neither admins nor keys."""
        guarded = any(each.admin or each.public_keys for each in self.owners.values())
        return self.owner(name).admin or not guarded

    @property
    def requires_signatures(self) -> bool:
        return any(each.public_keys for each in self.owners.values())

    def is_removed(self, name: str) -> bool:
        """Whether the entry that stood for this owner has been taken out of the rules."""
        if name in self.owners or self._removed.isdisjoint((name, "*")):
            return False
        return name in self._removed or all(map(self.is_admin, self.actors_for(name)))

    def with_removed(self, names: Iterable[str]) -> Self:
        """No file says who was removed. That follows from the rules' earlier revisions."""
        copy = self.model_copy()
        copy._removed = frozenset(names)
        return copy
