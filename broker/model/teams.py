"""Teams, and which team an owner is in. Workers and clients must agree on that."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import Field

from broker.model.base import Input, Name, matching
from broker.model.gpu_names import stands_in_for

TeamName = Annotated[
    str, matching(r"^[A-Za-z0-9][\w.-]*$", "a team's name has letters, digits, _, . and -", 63)
]


class Team(Input):
    """One team's members, guarantee, share and limit."""

    members: tuple[Name, ...] = Field((), description="Owners, or patterns such as shop/*.")
    guaranteed: dict[Name, Annotated[int, Field(ge=0, le=10**9)]] = Field(
        default_factory=dict, description="GPUs by model, over all contexts."
    )
    weight: float = Field(
        1, ge=0.001, le=1_000_000, description="Its share of the GPUs beyond the guarantees."
    )
    max_gpus: int | None = Field(None, ge=0, description="GPUs in use at once, in all contexts.")
    tier: int = Field(
        0, ge=-1000, le=1000, description="A higher tier goes first, and may stop lower borrowers."
    )


def team_of(teams: Mapping[str, Team], owner: str) -> str | None:
    """A team that names the owner wins, and after that the one with the longest pattern."""
    matches = (
        (member == owner, len(member), name)
        for name, team in teams.items()
        for member in team.members
        if member == owner or fnmatchcase(owner, member)
    )
    return max(matches, default=(False, 0, None))[2]


def counted_as(model: str, guaranteed: Sequence[str]) -> str:
    """A guarantee of A100 covers the A100-80GB, unless some team's guarantee names that."""
    if model in guaranteed:
        return model
    return next((each for each in guaranteed if stands_in_for(model, each)), model)
