"""Which of the things that Kubernetes says about an attempt become `job.progress` events."""

import math
from collections import Counter
from typing import NamedTuple

_MAX_FOR_A_REASON = 3
_MAX_IN_ALL = 20
_MAX_MESSAGE = 1000


class PodEvent(NamedTuple):
    """A Kubernetes event about a pod."""

    reason: str
    message: str
    warning: bool = False
    time: float = math.inf
    """When it was last said, in Unix seconds, if the event tells."""


class ProgressLimiter:
    """Drops repeats, since Kubernetes says the same again and again, and for every pod."""

    def __init__(self) -> None:
        self._told: set[tuple[str, str]] = set()
        self._counts: Counter[str] = Counter()
        self._untold: list[tuple[str, str]] = []

    def add(self, reason: str, message: str) -> None:
        event = (reason[:100], message[:_MAX_MESSAGE])
        if event in self._told or len(self._told) >= _MAX_IN_ALL:
            return
        if self._counts[event[0]] < _MAX_FOR_A_REASON:
            self._counts[event[0]] += 1
            self._told.add(event)
            self._untold.append(event)

    def take(self) -> list[tuple[str, str]]:
        untold, self._untold = self._untold, []
        return untold
