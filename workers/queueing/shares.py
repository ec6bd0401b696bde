"""How far each owner is ahead of their share, in GPU time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

# The most that an owner can be owed, in typical runs of all that is running.
_CREDIT_RUNS = 3.0
_MIN_RUN = 1.0


class Meter(NamedTuple):
    """What an owner holds now, and has held in all, as amount times seconds."""

    held: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class CurrentUsage:
    """By owner, across all contexts. `plain` counts the jobs that have no GPU."""

    gpus: Mapping[str, Meter] = field(default_factory=dict)
    plain: Mapping[str, Meter] = field(default_factory=dict)
    typical_run: float = 0.0

    def gpus_of(self, owner: str) -> int:
        return self.gpus[owner].held if owner in self.gpus else 0


class Shares:
    """Fair queueing of one resource. It has no time scale but the length of the jobs themselves.

    Time already used makes the shares exact where counts cannot be. What is held now counts for
    one more run, which keeps a large cluster from swinging between owners.
    """

    def __init__(self, weight_of: Callable[[str], float]) -> None:
        self._weight_of = weight_of
        self._read: Mapping[str, Meter] | None = None
        self._served: dict[str, float] = {}
        self._floor = 0.0
        self._held: dict[str, int] = {}
        self._total = 0
        self._run = _MIN_RUN

    def read(self, meters: Mapping[str, Meter], typical_run: float) -> None:
        """Owners start even: time from before the first reading does not count."""
        earlier = meters if self._read is None else self._read
        for owner, meter in meters.items():
            if (used := meter.seconds - earlier.get(owner, Meter()).seconds) > 0:
                self._served[owner] = self._level(owner) + used / self._weight_of(owner)
        self._read = meters
        self._held = {owner: meter.held for owner, meter in meters.items()}
        self._total = sum(self._held.values())
        self._run = max(typical_run, _MIN_RUN)

    def lead(self, owner: str) -> float:
        """The owner with the least goes next."""
        ahead = self._held.get(owner, 0) * self._run / self._weight_of(owner)
        return self._level(owner) - self._floor + ahead

    def grant(self, owner: str, amount: int) -> None:
        self._held[owner] = self._held.get(owner, 0) + amount
        self._total += amount
        # Nobody saves up a claim to the whole cluster by staying away.
        credit = _CREDIT_RUNS * self._run * self._total / self._weight_of(owner)
        self._floor = max(self._floor, self._level(owner) - credit)

    def _level(self, owner: str) -> float:
        return max(self._served.get(owner, 0.0), self._floor)
