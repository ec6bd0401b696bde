"""Which of the things that Kubernetes says about an attempt become `job.progress` events."""

import math
from collections import Counter
from typing import NamedTuple

_MOST_FOR_A_REASON = 3
_MOST_IN_ALL = 20
_MOST_MESSAGE = 1000


class Remark(NamedTuple):
    reason: str
    message: str
    warning: bool = False
    time: float = math.inf
    """When it was last said, in Unix seconds, if the event tells."""


class Narration:
    """Kubernetes repeats itself for as long as a trouble lasts, and for every pod of a job."""

    def __init__(self) -> None:
        self._told: set[tuple[str, str]] = set()
        self._counts: Counter[str] = Counter()
        self._untold: list[tuple[str, str]] = []

    def add(self, reason: str, message: str) -> None:
        remark = (reason[:100], message[:_MOST_MESSAGE])
        if remark in self._told or len(self._told) >= _MOST_IN_ALL:
            return
        if self._counts[remark[0]] < _MOST_FOR_A_REASON:
            self._counts[remark[0]] += 1
            self._told.add(remark)
            self._untold.append(remark)

    def take(self) -> list[tuple[str, str]]:
        untold, self._untold = self._untold, []
        return untold
