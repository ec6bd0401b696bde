"""The limits on an owner's GPUs, and on the jobs whose pods wait for nodes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from broker.model.reasons import Reason
from workers.placement.fit import FitResult
from workers.placement.placing import Candidate


@dataclass
class PendingLimit:
    """Whether an owner's job may get unpinned pods. The counts are of jobs, by owner."""

    max_pending: int = 0
    max_gated: int = 0
    pending: Counter[str] = field(default_factory=Counter)
    gated: Mapping[str, int] = field(default_factory=dict)

    def allows(self, owner: str) -> bool:
        # One owner's stuck pods must not shut the others out.
        limit = self.max_pending * (1 if self.pending[owner] else 2)
        return self.pending.total() < limit and not self._is_at_max_gated(owner)

    def obstacle(self, owner: str) -> FitResult | None:
        if self.allows(owner):
            return None
        message = "max_pending jobs already await a node"
        if self._is_at_max_gated(owner):
            message = "max_gated of its owner's jobs are already held back by scheduling gates"
        return FitResult("later", Reason.TOO_MANY_PENDING, message)

    def _is_at_max_gated(self, owner: str) -> bool:
        """Pods that are just being created may turn out to be gated too."""
        return owner in self.gated and self.gated[owner] + self.pending[owner] >= self.max_gated


def fewest_gpus(candidates: Sequence[Candidate], count: int) -> int:
    return count * min((each.requirements.units for each in candidates), default=0)


def within(candidates: Sequence[Candidate], count: int, gpus: int | None) -> Sequence[Candidate]:
    """The options that take no more than `gpus`. One that takes none is always allowed."""
    if gpus is None:
        return candidates
    return [each for each in candidates if each.requirements.units * count <= max(gpus, 0)]


def over_limit(asked: int, limit: int) -> FitResult:
    message = f"asks for {asked} GPUs, and its owner's max_gpus is {limit}"
    return FitResult("never", Reason.OVER_GPU_LIMIT, message)


def at_limit(held: int, kept: int, limit: int) -> FitResult:
    message = f"its owner's max_gpus is {limit}, with {held} in use"
    if kept:
        message += f" and {kept} kept for an earlier job"
    return FitResult("later", Reason.GPU_LIMIT_REACHED, message)
