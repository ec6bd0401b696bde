"""How far each owner is ahead of their share, in GPU time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from workers.queueing.teams import TeamsUpdate

# The most that an owner can be owed, in typical runs of all that is running.
_CREDIT_RUNS = 3.0
_MIN_RUN = 1.0


class Meter(NamedTuple):
    """What an owner holds now, and has held in all, as amount times seconds."""

    held: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class UsageUpdate:
    """The meters that have changed, by owner. `plain` counts the jobs that have no GPU.

    They are of all contexts together. A `complete` update names everyone who holds anything.
    """

    gpus: Mapping[str, Meter] = field(default_factory=dict)
    plain: Mapping[str, Meter] = field(default_factory=dict)
    typical_run: float = 0.0
    time: float = 0.0
    complete: bool = False
    teams: TeamsUpdate | None = None


class _Account(NamedTuple):
    meter: Meter
    time: float
    served: float


class Shares:
    """Fair queueing of one resource. It has no time scale but the length of the jobs themselves.

    Time already used makes the shares exact where counts cannot be. What is held now counts for
    one more run, which keeps a large cluster from swinging between owners.
    """

    def __init__(self, weight_of: Callable[[str], float]) -> None:
        self._weight_of = weight_of
        self._accounts: dict[str, _Account] = {}
        self._granted: dict[str, int] = {}
        self._holders: set[str] = set()
        self._floor = 0.0
        self._total = 0
        self._run = _MIN_RUN
        self._now = 0.0

    def read(self, meters: Mapping[str, Meter], update: UsageUpdate) -> list[str]:
        """Returns the owners who now hold less. Time before an owner's first reading is free."""
        self._now, self._run = update.time, max(update.typical_run, _MIN_RUN)
        left_out = self._holders - meters.keys() if update.complete else ()
        return [
            owner
            for owner, meter in (*meters.items(), *((o, self._idle(o)) for o in left_out))
            if self._record(owner, meter)
        ]

    def begin_cycle(self, now: float) -> None:
        """What the last cycle granted has been read back by now, if it was claimed."""
        self._total -= sum(self._granted.values())
        self._now, self._granted = now, {}

    def held(self, owner: str) -> int:
        account = self._accounts.get(owner)
        return (account.meter.held if account else 0) + self._granted.get(owner, 0)

    def lead(self, owner: str) -> float:
        """The owner with the least goes next."""
        ahead = self.held(owner) * self._run / self._weight_of(owner)
        return self._level(owner) - self._floor + ahead

    def grant(self, owner: str, amount: int) -> None:
        self._granted[owner] = self._granted.get(owner, 0) + amount
        self._total += amount
        # Nobody saves up a claim to the whole cluster by staying away.
        credit = _CREDIT_RUNS * self._run * self._total / self._weight_of(owner)
        self._floor = max(self._floor, self._level(owner) - credit)

    def _record(self, owner: str, meter: Meter) -> bool:
        earlier = self._accounts.get(owner) or _Account(Meter(0, meter.seconds), 0.0, 0.0)
        used = max(0.0, meter.seconds - earlier.meter.seconds) / self._weight_of(owner)
        self._accounts[owner] = _Account(meter, self._now, max(earlier.served + used, self._floor))
        self._total += meter.held - earlier.meter.held
        (self._holders.add if meter.held else self._holders.discard)(owner)
        return meter.held < earlier.meter.held

    def _idle(self, owner: str) -> Meter:
        (held, seconds), time, _ = self._accounts[owner]
        return Meter(0, seconds + held * (self._now - time))

    def _level(self, owner: str) -> float:
        if not (account := self._accounts.get(owner)):
            return self._floor
        since = account.meter.held * max(0.0, self._now - account.time) / self._weight_of(owner)
        return max(account.served + since, self._floor)
