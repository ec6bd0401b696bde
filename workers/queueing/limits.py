"""An owner's `max_gpus`."""

from collections.abc import Sequence

from broker.model.reasons import Reason
from workers.placement.fit import FitResult
from workers.placement.placing import Candidate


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
